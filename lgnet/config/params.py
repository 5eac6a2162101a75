"""Reads params.yaml and `--set` options into checked settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lgnet.base.errors import LGNetError
from lgnet.config.presets import PRESETS
from lgnet.config.settings import Settings
from lgnet.config.validation import build

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Params:
    dataset: str
    settings: Settings
    overridden: frozenset[str]  # the dotted keys that came from `--set`
    overrides: tuple[str, ...]  # those options as they were typed

    @property
    def root(self) -> Path:
        return Path(self.settings.dataset.root or Path("data", "raw", self.dataset)).expanduser()


class _Loader(yaml.BaseLoader):
    """Leaves scalars as text for the schema to type: PyYAML and DVC disagree on `1e-3` and `no`."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value.lower() in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' stands twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


def check_name(name: str, what: str) -> str:
    """Names become folders, DVC keys and shell words, so they are kept plain."""
    if not re.fullmatch(r"\w[\w-]{0,99}", name) or name == "raw":
        raise LGNetError(f"{name!r} cannot name a {what}: use letters, digits, '-' and '_', and not 'raw'.")
    return name


def read_params(path: Path) -> dict[str, Any]:
    """The file's keys, with a dictionary under `datasets`. A missing file counts as empty."""
    values = None
    if path.exists():
        if path.stat().st_size > MAX_BYTES:
            raise LGNetError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
        values = _parse(path.read_bytes(), str(path))
    values = values or {}
    if not isinstance(values, dict) or not isinstance(values.get("datasets") or {}, dict):
        raise LGNetError(f"{path} must hold keys and values, with one key per dataset under 'datasets'.")
    if "dataset" in values:
        raise LGNetError(f"Unknown setting 'dataset' in {path}. Did you mean 'datasets'?")
    return values | {"datasets": values.get("datasets") or {}}


def load_params(path: Path | None, dataset: str | None = None, overrides: Sequence[str] = ()) -> Params:
    """Layers the defaults, the preset, the file and `key=value` overrides, the last winning."""
    values = read_params(path) if path else {"datasets": {}}
    listed = values.pop("datasets")
    name = dataset or next(iter(listed), None)
    if name is None:
        raise LGNetError(f"No dataset is listed in {path}. Pass --dataset, or run `lgnet-pipeline init`.")
    values = _merge({}, values | {"dataset": listed.get(check_name(name, "dataset"))})

    overridden = set()
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals:
            raise LGNetError(f"--set takes key=value, not {override!r}.")
        key = key.replace(f"datasets.{name}.", "dataset.", 1)
        value: Any = _parse(text, f"--set {key}") if text.startswith("[") else text
        for part in reversed(key.split(".")):
            value = {part: value}
        values = _merge(values, value)
        overridden.add(key)

    values["preset"] = values.get("preset") or ("demo" if name == "demo" else "fast")
    preset = build(Settings, {"preset": values["preset"]}).preset
    return Params(
        name, build(Settings, _merge(PRESETS[preset], values)), frozenset(overridden), tuple(overrides)
    )


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        reason = re.sub(r'in "<\w+ string>", ', "at ", str(error))
        raise LGNetError(f"{origin} is not valid YAML: {reason}") from None


def _merge(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, Mapping):
            below = merged.get(key)
            merged[key] = _merge(below if isinstance(below, Mapping) else {}, value)
        elif value is not None or key not in merged:
            merged[key] = value
    return merged
