"""The stored files, the commands that make them, and what each is made from."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lgnet.files import hash_file
from lgnet.settings import Settings

NAMED_WEIGHTS = ("imagenet", "random", "stage1")
ABSENT = "an absent file"
OWN_MODEL = "this dataset's own model"


@dataclass(frozen=True)
class Kind:
    file: str
    command: str
    inputs: tuple[str, ...]

    @property
    def stage(self) -> str:
        return self.command.split()[1]


# In the order in which they can be made.
KINDS = {
    "images": Kind("images.h5", "lgnet-pipeline index", ()),
    "index": Kind("index.h5", "lgnet-pipeline index", ("images",)),
    "proposals": Kind("proposals.h5", "lgnet-pipeline proposals", ("images",)),
    "stage1": Kind("stage1.safetensors", "lgnet-train stage1", ("images", "index")),
    "cams": Kind("cams.h5", "lgnet-pipeline cams", ("images", "index", "stage1")),
    "affinity": Kind("affinity.h5", "lgnet-pipeline affinity", ("proposals", "cams")),
    "stage2": Kind(
        "model.safetensors", "lgnet-train stage2", ("images", "index", "proposals", "stage1", "affinity")
    ),
}


def settings_of(kind: str, settings: Settings, own_models: Collection[Path] = ()) -> dict[str, Any]:
    """The settings that shape one kind of file, by dotted key. A file counts by its hash, not its path.

    A start among `own_models` has no lasting hash, as training replaces it.
    """
    if kind == "images":
        return {}
    section = "dataset" if kind == "index" else kind
    values = {f"{section}.{key}": _plain(value) for key, value in asdict(getattr(settings, section)).items()}
    values.pop("dataset.root", None)  # moving a dataset retrains nothing
    if kind in ("stage1", "stage2"):
        values["seed"] = settings.seed
    for key in (f"{kind}.weights", f"{kind}.forest"):
        name = values.get(key)
        if not name or name in NAMED_WEIGHTS:
            continue
        if Path(name).resolve() in own_models:
            values[key] = OWN_MODEL
        else:
            values[key] = "sha256:" + hash_file(Path(name)) if Path(name).is_file() else ABSENT
    return values


def downstream(kind: str) -> list[str]:
    """`kind` and every kind made from it."""
    found = [kind]
    for name, other in KINDS.items():
        if set(other.inputs) & set(found):
            found.append(name)
    return found


def _plain(value: Any) -> Any:
    """Tuples as lists, which is how they come back from JSON."""
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
