# @package _group_
# Both parts together, under the three losses of Wu et al. The model takes its shapes from their checkpoints.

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
  captioner_checkpoint: checkpoints/captioner/checkpoint_best.pt
  translator_checkpoint: checkpoints/translator/checkpoint_best.pt
  max_translation_pairs: 15000
  triplet_repeats: 3

model:
  _name: pivot_captioner

criterion:
  _name: joint_gumbel
  label_smoothing: 0.1
  joint_weight: 1.0
  caption_weight: 0.8
  translation_weight: 0.8

optimizer:
  _name: fused_adam

lr_scheduler:
  _name: fixed

optimization:
  lr: [0.00004]
  max_epoch: 2
  clip_norm: 1.0

dataset:
  batch_size: 32

checkpoint:
  save_dir: checkpoints/joint
  best_checkpoint_metric: cider
  maximize_best_checkpoint_metric: true
  no_epoch_checkpoints: true
