datasets:
  own:
    root: raw
    val_share: 0.35
    test_share: 0.1
preset: demo
seed: 0
cams: {}
affinity: {}
proposals: {count: 8}
stage1: {epochs: 80, batch: 6}
stage2: {epochs: 20, batch: 6, thresholds: plain}
evaluate: {resamples: 20}
