# A key that is empty or left out takes the preset's value: see `lgnet-pipeline settings`.
datasets:
  demo:
    root:  # the demo is drawn in code
    attributes:  # Names or * patterns. Default: the published set, or all.
    partition:  # Which published partition to use.
    split:  # person and random discard the given splits; person insists on known people.
    val_share:  # Size of a validation split that has to be made.
    test_share:  # Size of a test split that has to be made.
    split_seed:  # Seed of the splits that have to be made.

preset:  # fast, accurate or paper; empty means fast, or demo for the demo
seed: 0

proposals:
  size:  # Height and width at which EdgeBoxes works.
  source:  # grid gives every image the same boxes.
  count:  # The most proposals an image keeps.
  nms:  # No two proposals overlap by a higher IoU.
  min_area:  # The smallest proposal, as a share of the image.
  step:  # IoU of neighbouring search windows. Higher is much slower.
  forest:  # OpenCV's structured forest file. Default: colour gradients.

stage1:
  backbone:  # A timm CNN or ViT, bninception or tiny.
  size:  # Height and width of the network's input.
  weights:  # The start: imagenet, random, stage1, or a file with backbone weights or a model.
  epochs:  # 0 derives the number from `effort` and the dataset's size.
  batch:  # Images per step, over all processes.
  lr:  # The backbone's highest learning rate.
  margin:  # Resize to this many more pixels on each side, then crop.
  stride:  # Input pixels per cell of the last feature map.
  dilation:  # Dilation where the stride was removed.
  dropout:  # Dropout before the linear layer.
  train_on:  # train+val leaves nothing to choose by, so it keeps the last epoch and plain thresholds.
  effort:  # Epochs for 1,000 training images. Larger sets take fewer.
  optimiser:  # sgd has momentum 0.9.
  head_lr:  # The linear layers' learning rate, as a multiple of lr.
  weight_decay:  # Weight decay of the weight matrices.
  schedule:  # Warm-up and cosine, or a tenth after 40% and 80% of the steps.
  ema:  # Keep a moving average of the weights over this share of the run.
  freeze:  # Pretrained layers up to this stride do not train.
  shift:  # The largest random shift, in input pixels.
  zoom:  # The largest random change of scale.
  lighting:  # The largest random change of brightness.
  erase:  # Share of images with a random rectangle erased.
  thresholds:  # fitted calibrates on validation data; plain cuts the raw sigmoid at 0.5.
  f1_weight:  # Fitted thresholds maximise mA + this x F1.

cams:
  threshold:  # Cells above this share of the map's peak are active.
  region:  # Box the peak's connected region, or all active cells.
  subcell:  # Put box edges where the interpolated map crosses the threshold.

affinity:
  measure:  # How a proposal is weighed. uniform is the paper's 'without localization'.
  power:  # The measure is raised to this power, which favours the closest fits.
  usual:  # Share of the weight that goes by the attribute's usual box, not the image's.

stage2:
  backbone:  # A timm CNN or ViT, bninception or tiny.
  size:  # Height and width of the network's input.
  weights:  # The start: imagenet, random, stage1, or a file with backbone weights or a model.
  epochs:  # 0 derives the number from `effort` and the dataset's size.
  batch:  # Images per step, over all processes.
  lr:  # The backbone's highest learning rate.
  margin:  # Resize to this many more pixels on each side, then crop.
  stride:  # Input pixels per cell of the last feature map.
  dilation:  # Dilation where the stride was removed.
  dropout:  # Dropout before the linear layer.
  head:  # Run the last block once, or on each proposal.
  roi_size:  # Side of the grid that the roi head pools a proposal to.
  pooling:  # guided is the paper's; attention learns to refine it; average ignores the proposals.
  train_on:  # train+val leaves nothing to choose by, so it keeps the last epoch and plain thresholds.
  effort:  # Epochs for 1,000 training images. Larger sets take fewer.
  optimiser:  # sgd has momentum 0.9.
  head_lr:  # The linear layers' learning rate, as a multiple of lr.
  weight_decay:  # Weight decay of the weight matrices.
  schedule:  # Warm-up and cosine, or a tenth after 40% and 80% of the steps.
  ema:  # Keep a moving average of the weights over this share of the run.
  freeze:  # Pretrained layers up to this stride do not train.
  shift:  # The largest random shift, in input pixels.
  zoom:  # The largest random change of scale.
  lighting:  # The largest random change of brightness.
  erase:  # Share of images with a random rectangle erased.
  thresholds:  # fitted calibrates on validation data; plain cuts the raw sigmoid at 0.5.
  f1_weight:  # Fitted thresholds maximise mA + this x F1.
  loss:  # Train on the local logits, on each cell's or proposal's by its weight, or on global + local.

evaluate:
  resamples:  # Bootstrap resamples behind each interval.
  errors:  # Images of each kind of error per attribute in the report.
