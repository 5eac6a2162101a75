# A key that is empty or left out takes the preset's value. The keys with a comment matter most.
# `lgnet-pipeline settings` lists them all, each with its meaning and the value in force.
datasets:
  demo:
    root:  # the demo is drawn in code
    attributes:  # Names or * patterns. Default: the published set, or all.
    val_share:  # Size of a validation split that has to be made.
    test_share:  # Size of a test split that has to be made.
    partition:
    split:
    split_seed:

preset:  # fast, accurate or paper; empty means fast, or demo for the demo
seed: 0

proposals:
  source:
  count:
  nms:
  size:
  min_area:
  step:
  forest:

grounding:
  enabled:  # Learn from SigLIP 2 where hats, bags and other parts are.
  places:  # Where attributes lie, as in [[lanyard, neck]].
  weights:
  crops:

stage1:
  weights:  # The start: imagenet, random, or a file with backbone weights or a model.
  epochs:  # 0 derives the number from `effort` and the dataset's size.
  backbone:
  size:
  margin:
  stride:
  dilation:
  dropout:
  train_on:
  effort:
  batch:
  optimiser:
  lr:
  head_lr:
  weight_decay:
  schedule:
  ema:
  freeze:
  shift:
  zoom:
  lighting:
  erase:
  loss:
  thresholds:
  f1_weight:

cams:
  threshold:
  region:
  subcell:

affinity:
  measure:
  power:

stage2:
  backbone:  # A timm CNN, ViT or Swin; bninception.
  weights:  # As stage1.weights, or stage1. auto is stage1 if that is grounded and alike, else imagenet.
  epochs:  # 0 derives the number from `effort` and the dataset's size.
  f1_weight:  # Fitted thresholds maximise mA + this x F1.
  size:
  margin:
  stride:
  dilation:
  dropout:
  head:
  roi_size:
  pooling:
  train_on:
  effort:
  batch:
  optimiser:
  lr:
  head_lr:
  weight_decay:
  schedule:
  ema:
  freeze:
  shift:
  zoom:
  lighting:
  erase:
  loss:
  thresholds:

student:
  enabled:  # Distil the final model into one small network, for deployment.
  unlabelled:  # A folder of further crops, which the final model labels for the student.
  backbone:
  size:
  margin:
  stride:
  dilation:
  dropout:
  weights:
  train_on:
  epochs:
  effort:
  batch:
  optimiser:
  lr:
  head_lr:
  weight_decay:
  schedule:
  ema:
  freeze:
  shift:
  zoom:
  lighting:
  erase:
  loss:
  thresholds:
  f1_weight:
  crops:

evaluate:
  resamples:
  errors:
