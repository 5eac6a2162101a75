"""The dvc.yaml and params.yaml that a workspace starts with."""

import hashlib
import json
import re
from dataclasses import fields
from pathlib import Path

from lgnet.settings import Dataset, Settings

_RELEASED = {
    "7ee0d4f72b36c6781cdb3f94c8c65ac0887011f070cc3e3e8872c50437ecd1c1",  # 0.1.0
    "1983eb1c17587a09339aebf0a25b09405e0aabacf92e9831bc7593822e3b61d4",  # 0.2.0
}
# The other keys of a dataset say how to read its files, and are pasted in when `index` asks for them.
_DATASET_KEYS = ("attributes", "partition", "split", "val_share", "test_share", "split_seed")
_FIRST = ("backbone", "weights", "size", "epochs", "lr", "batch")


def dvc_yaml() -> str:
    here = Path(__file__).parent
    # A wheel holds the file in the package; a checkout has it at its top.
    folder = here / "workspace" if (here / "workspace").is_dir() else here.parents[1]
    return (folder / "dvc.yaml").read_text(encoding="utf-8")


def is_released_dvc_yaml(path: Path) -> bool:
    """Whether an earlier release wrote the file, and nobody has edited it."""
    return path.is_file() and hashlib.sha256(path.read_bytes().replace(b"\r", b"")).hexdigest() in _RELEASED


def dataset_entry(name: str, root: Path | None) -> str:
    # JSON strings are valid YAML. A quoted name stays text even if it reads like a number.
    plain = re.fullmatch(r"[a-z]\w+", name) and name not in ("true", "false", "null")
    place = json.dumps(root.as_posix(), ensure_ascii=False) if root else " # the demo is drawn in code"
    return f"  {name if plain else json.dumps(name, ensure_ascii=False)}:\n    root: {place}"


def params_yaml(name: str, root: Path | None, preset: str | None) -> str:
    """It lists the settings without values, as `dvc exp run -S` changes only keys that are there."""
    meanings = {field.name: field.metadata["meaning"] for field in fields(Dataset)}
    lines = [
        "# A key that is empty or left out takes the preset's value: see `lgnet-pipeline settings`.",
        "datasets:",
        dataset_entry(name, root),
        *(f"    {key}:  # {meanings[key]}" for key in _DATASET_KEYS),
        "",
        f"preset: {preset or ''} # fast, accurate or paper; empty means fast, or demo for the demo",
        "seed: 0",
    ]
    for section in ("proposals", "stage1", "cams", "affinity", "stage2", "evaluate"):
        keys = sorted(fields(getattr(Settings, section)), key=lambda field: field.name not in _FIRST)
        lines += ["", f"{section}:", *(f"  {key.name}:  # {key.metadata['meaning']}" for key in keys)]
    return "\n".join(lines) + "\n"
