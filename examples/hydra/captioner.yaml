# @package _group_
# A captioner of the pivot language. For one of the target, add model.caption_language=target.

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

model:
  _name: attention_captioner
  caption_language: pivot
  captioner_dim: 384
  captioner_dropout: 0.4
  captioner_feature_dropout: 0.25
  captioner_query_new_state: true
  captioner_tie_embeddings: true
  normalize_features: true

criterion:
  _name: joint_gumbel
  label_smoothing: 0.1

optimizer:
  _name: fused_adam

lr_scheduler:
  _name: fixed

optimization:
  lr: [0.001]
  max_epoch: 5
  clip_norm: 1.0

dataset:
  batch_size: 64

checkpoint:
  save_dir: checkpoints/captioner
  best_checkpoint_metric: cider
  maximize_best_checkpoint_metric: true
  no_epoch_checkpoints: true
