datasets:
  own:
    root: raw
preset: demo
seed: 0
cams: {}
affinity: {}
proposals: {count: 8}
stage1: {epochs: 30, batch: 6}
stage2: {epochs: 10, batch: 6}
evaluate: {resamples: 20}
