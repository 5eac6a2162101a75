# Every stage runs once for each dataset in params.yaml.
# remote://algorithms/STAGE is that stage's algorithm version in the installed package,
# so an upgrade reruns the stages that it changed.
stages:
  index:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline index --dataset ${key}
      deps:
        - remote://algorithms/index
        - ${item.root}
      params:
        - datasets.${key}
      outs:
        - data/${key}/images.h5:
            push: false  # most benchmarks forbid passing their images on
        - data/${key}/index.h5

  proposals:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline proposals --dataset ${key}
      deps:
        - remote://algorithms/proposals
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
        - remote://algorithms/stage1
        - data/${key}/images.h5
        - data/${key}/index.h5
      params:
        - preset
        - seed
        - stage1
      outs:
        - data/${key}/stage1.safetensors

  cams:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline cams --dataset ${key}
      deps:
        - remote://algorithms/cams
        - data/${key}/images.h5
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
        - remote://algorithms/affinity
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
        - remote://algorithms/stage2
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
        - data/${key}/model.safetensors

  evaluate:
    foreach: ${datasets}
    do:
      cmd: lgnet-train evaluate --dataset ${key}
      deps:
        - remote://algorithms/evaluate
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
