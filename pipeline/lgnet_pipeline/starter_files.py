"""The dvc.yaml and params.yaml that a workspace starts with."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from lgnet.config.settings import ESSENTIAL, Settings
from lgnet.store.stages import KINDS, MODELS, STAGES, with_inputs

_RELEASED = {
    "7ee0d4f72b36c6781cdb3f94c8c65ac0887011f070cc3e3e8872c50437ecd1c1",  # 0.1.0
    "1983eb1c17587a09339aebf0a25b09405e0aabacf92e9831bc7593822e3b61d4",  # 0.2.0
    "ef8621586827d45ca13b89780c37d654fcaa3f076439769b54a1d19b031c1ce3",  # 0.3.0
}
# The other keys of a dataset say how to read its files, and are pasted in when `index` asks for them.
_DATASET_KEYS = ("attributes", "partition", "split", "val_share", "test_share", "split_seed")
WATCHED = "data/.watched"

_DVC_HEAD = """\
# `lgnet-pipeline init` wrote this file. The stage `watch` runs every time. For each other stage it writes
# down what that stage uses: its settings, its algorithm's version, and the state of the dataset, weights
# and forest files. Those stages run once for each dataset in params.yaml, and only after a change.
"""
_REPORTS = """
outs:
  - reports/${key}/report.html: {push: false}
  - reports/${key}/resamples.npz
  - reports/${key}/metrics.json: {cache: false}
metrics:
  - reports/${key}/headline.json: {cache: false}
plots:
  - reports/${key}/attributes.json:
      {cache: false, template: bar_horizontal, x: lgnet_AP, y: attribute,
       title: Average precision by attribute}
  - reports/${key}/tradeoff.json:
      {cache: false, template: scatter, x: mA, y: f1, title: mA against F1 as the thresholds move}
"""


def dvc_yaml() -> str:
    watch = {"cmd": "lgnet-pipeline watch", "always_changed": True, "params": [{"params.yaml": None}]}
    stages: dict[str, Any] = {"watch": watch | {"outs": [WATCHED]}}
    for name, stage in STAGES.items():
        inputs = stage.inputs if name != "evaluate" else with_inputs(MODELS)
        steps = {
            "cmd": f"{stage.program} {name} --dataset ${{key}}",
            "deps": [f"{WATCHED}/${{key}}/{name}.json", *map(_path, inputs)],
        }
        outputs = {"outs": [*map(_output, stage.files)]} if name != "evaluate" else yaml.safe_load(_REPORTS)
        stages[name] = {"foreach": "${datasets}", "do": steps | outputs}
    return _DVC_HEAD + yaml.safe_dump({"stages": stages}, sort_keys=False)


def _path(kind: str) -> str:
    return f"data/${{key}}/{KINDS[kind].file}"


def _output(kind: str) -> Any:
    if kind == "images":  # most benchmarks forbid passing their images on
        return {_path(kind): {"push": False}}
    # DVC must not remove these before the stage runs: drawn splits carry on, and a model is copied first.
    return {_path(kind): {"persist": True}} if kind in ("index", *MODELS) else _path(kind)


def is_released_dvc_yaml(path: Path) -> bool:
    """Whether an earlier release wrote the file, and nobody has edited it."""
    return path.is_file() and hashlib.sha256(path.read_bytes().replace(b"\r", b"")).hexdigest() in _RELEASED


def dataset_entry(name: str, root: Path | None) -> str:
    # JSON strings are valid YAML. A quoted name stays text even if it reads like a number.
    plain = re.fullmatch(r"[a-z]\w+", name) and name not in ("true", "false", "null")
    place = json.dumps(root.as_posix(), ensure_ascii=False) if root else " # the demo is drawn in code"
    return f"  {name if plain else json.dumps(name, ensure_ascii=False)}:\n    root: {place}"


def params_yaml(name: str, root: Path | None, preset: str | None, values: Mapping[str, Any] = {}) -> str:
    """It lists all settings, as `dvc exp run -S` changes only keys that are there. Only `values` are set."""
    lines = [
        "# A key that is empty or left out takes the preset's value. The keys with a comment matter most.",
        "# `lgnet-pipeline settings` lists them all, each with its meaning and the value in force.",
        "datasets:",
        dataset_entry(name, root),
        *(f"  {line}" for line in _keys("dataset", values, _DATASET_KEYS)),
        "",
        f"preset: {preset or ''} # fast, accurate or paper; empty means fast, or demo for the demo",
        "seed: 0",
    ]
    for section in fields(Settings):
        if section.name not in ("preset", "seed", "dataset"):
            lines += ["", f"{section.name}:", *_keys(section.name, values)]
    return "\n".join(lines) + "\n"


def _keys(section: str, values: Mapping[str, Any], only: tuple[str, ...] = ()) -> list[str]:
    def line(name: str) -> str:
        key = f"{section}.{name}"
        return f"  {name}:" + (f" {json.dumps(values[key], ensure_ascii=False)}" if key in values else "")

    keys = [key for key in fields(getattr(Settings, section)) if key.name in only or not only]
    first = [key for key in keys if f"{section}.{key.name}" in ESSENTIAL]
    explained = [f"{line(key.name)}  # {key.metadata['meaning']}" for key in first]
    return explained + [line(key.name) for key in keys if key not in first]
