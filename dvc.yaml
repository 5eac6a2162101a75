# `lgnet-pipeline init` wrote this file. The stage `watch` runs every time. For each other stage it writes
# down what that stage uses: its settings, its algorithm's version, and the state of the dataset, weights
# and forest files. Those stages run once for each dataset in params.yaml, and only after a change.
stages:
  watch:
    cmd: lgnet-pipeline watch
    always_changed: true
    params:
    - params.yaml: null
    outs:
    - data/.watched
  index:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline index --dataset ${key}
      deps:
      - data/.watched/${key}/index.json
      outs:
      - data/${key}/images.h5:
          push: false
      - data/${key}/index.h5:
          persist: true
  proposals:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline proposals --dataset ${key}
      deps:
      - data/.watched/${key}/proposals.json
      - data/${key}/images.h5
      outs:
      - data/${key}/proposals.h5
  maps:
    foreach: ${datasets}
    do:
      cmd: lgnet-train maps --dataset ${key}
      deps:
      - data/.watched/${key}/maps.json
      - data/${key}/images.h5
      - data/${key}/index.h5
      outs:
      - data/${key}/maps.h5
  stage1:
    foreach: ${datasets}
    do:
      cmd: lgnet-train stage1 --dataset ${key}
      deps:
      - data/.watched/${key}/stage1.json
      - data/${key}/images.h5
      - data/${key}/index.h5
      - data/${key}/maps.h5
      outs:
      - data/${key}/stage1.safetensors:
          persist: true
  cams:
    foreach: ${datasets}
    do:
      cmd: lgnet-pipeline cams --dataset ${key}
      deps:
      - data/.watched/${key}/cams.json
      - data/${key}/images.h5
      - data/${key}/index.h5
      - data/${key}/stage1.safetensors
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
      outs:
      - data/${key}/model.safetensors:
          persist: true
  lessons:
    foreach: ${datasets}
    do:
      cmd: lgnet-train lessons --dataset ${key}
      deps:
      - data/.watched/${key}/lessons.json
      - data/${key}/images.h5
      - data/${key}/index.h5
      - data/${key}/proposals.h5
      - data/${key}/model.safetensors
      outs:
      - data/${key}/lessons.h5
  student:
    foreach: ${datasets}
    do:
      cmd: lgnet-train student --dataset ${key}
      deps:
      - data/.watched/${key}/student.json
      - data/${key}/images.h5
      - data/${key}/index.h5
      - data/${key}/stage1.safetensors
      - data/${key}/lessons.h5
      outs:
      - data/${key}/student.safetensors:
          persist: true
  evaluate:
    foreach: ${datasets}
    do:
      cmd: lgnet-train evaluate --dataset ${key}
      deps:
      - data/.watched/${key}/evaluate.json
      - data/${key}/images.h5
      - data/${key}/index.h5
      - data/${key}/proposals.h5
      - data/${key}/maps.h5
      - data/${key}/stage1.safetensors
      - data/${key}/affinity.h5
      - data/${key}/model.safetensors
      - data/${key}/lessons.h5
      - data/${key}/student.safetensors
      outs:
      - reports/${key}/report.html:
          push: false
      - reports/${key}/resamples.npz
      - reports/${key}/metrics.json:
          cache: false
      metrics:
      - reports/${key}/headline.json:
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
