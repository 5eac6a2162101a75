# `watch` runs every time. For each later stage it writes down what DVC cannot see itself: the installed
# algorithm's version, the preset's values, and the state of the dataset, weights and forest files.
# The other stages run once for each dataset in params.yaml, and only when something has changed.
stages:
  watch:
    cmd: lgnet-pipeline watch
    always_changed: true
    outs:
      - data/.watched

  index:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline index --dataset ${key}
      deps:
        - data/.watched/${key}/index.json
      params:
        - datasets.${key}
      outs:
        - data/${key}/images.h5:
            push: false  # most benchmarks forbid passing their images on
        - data/${key}/index.h5:
            persist: true  # drawn splits carry on from it

  proposals:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline proposals --dataset ${key}
      deps:
        - data/.watched/${key}/proposals.json
        - data/${key}/images.h5
      params:
        - preset
        - proposals
      outs:
        - data/${key}/proposals.h5

  stage1:
    foreach: ${datasets}
    do:
      cmd: lgnet-train stage1 --dataset ${key}
      deps:
        - data/.watched/${key}/stage1.json
        - data/${key}/images.h5
        - data/${key}/index.h5
      params:
        - preset
        - seed
        - stage1
      outs:
        - data/${key}/stage1.safetensors:
            persist: true  # the stage keeps a copy before it replaces a model

  cams:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline cams --dataset ${key}
      deps:
        - data/.watched/${key}/cams.json
        - data/${key}/images.h5
        - data/${key}/index.h5
        - data/${key}/stage1.safetensors
      params:
        - preset
        - cams
      outs:
        - data/${key}/cams.h5

  affinity:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline affinity --dataset ${key}
      deps:
        - data/.watched/${key}/affinity.json
        - data/${key}/proposals.h5
        - data/${key}/cams.h5
      params:
        - preset
        - affinity
      outs:
        - data/${key}/affinity.h5

  stage2:
    foreach: ${datasets}
    do:
      cmd: lgnet-train stage2 --dataset ${key}
      deps:
        - data/.watched/${key}/stage2.json
        - data/${key}/images.h5
        - data/${key}/index.h5
        - data/${key}/proposals.h5
        - data/${key}/stage1.safetensors
        - data/${key}/affinity.h5
      params:
        - preset
        - seed
        - stage2
      outs:
        - data/${key}/model.safetensors:
            persist: true  # the stage keeps a copy before it replaces a model

  evaluate:
    foreach: ${datasets}
    do:
      cmd: lgnet-train evaluate --dataset ${key}
      deps:
        - data/.watched/${key}/evaluate.json
        - data/${key}/images.h5
        - data/${key}/index.h5
        - data/${key}/proposals.h5
        - data/${key}/stage1.safetensors
        - data/${key}/cams.h5
        - data/${key}/affinity.h5
        - data/${key}/model.safetensors
      params:
        - evaluate
      outs:
        - reports/${key}/report.html:
            push: false  # it shows images
        - reports/${key}/resamples.npz
      metrics:
        - reports/${key}/metrics.json:
            cache: false
      plots:
        - reports/${key}/attributes.json:
            cache: false
            template: bar_horizontal
            x: lgnet_AP
            y: attribute
            title: Average precision by attribute
        - reports/${key}/tradeoff.json:
            cache: false
            template: scatter
            x: mA
            y: f1
            title: mA against F1 as the thresholds move
