# @package _group_
# A translator from the pivot to the target.

hydra:
  run:
    dir: .  # or hydra would move to a new folder, where no relative path holds
  output_subdir: null

common:
  user_dir: fairseq_captrans
  log_format: simple
  seed: 1

task:
  _name: triplet_pair_caption
  data: ???
  max_translation_pairs: 15000
  triplet_repeats: 3

model:
  _name: attention_translator
  translator_dim: 256
  translator_dropout: 0.25
  translator_query_new_state: true
  translator_tie_embeddings: true

criterion:
  _name: joint_gumbel
  label_smoothing: 0.1

optimizer:
  _name: fused_adam

lr_scheduler:
  _name: fixed

optimization:
  lr: [0.002]
  max_epoch: 7
  clip_norm: 1.0

dataset:
  batch_size: 64

checkpoint:
  save_dir: checkpoints/translator
  best_checkpoint_metric: cider
  maximize_best_checkpoint_metric: true
  no_epoch_checkpoints: true
