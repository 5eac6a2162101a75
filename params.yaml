# Each dataset needs a root: the folder with its annotation file and images. For example:
#   pa100k:
#     root: data/raw/pa100k
datasets:
  demo:
    root: remote://algorithms/demo  # drawn by the package itself

# A key that is empty or left out takes the preset's value.
# `lgnet-pipeline settings` lists every key with its meaning and the value in force.
preset:  # fast, accurate or paper; empty means fast, or a small network for the demo
seed: 0

proposals:
  count:
  nms:

stage1:
  backbone:
  epochs:
  lr:

cams:
  threshold:

affinity:
  measure:

stage2:
  head:
  epochs:
  lr:

evaluate:
  resamples:
