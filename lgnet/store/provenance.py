"""The header of every stored file: its format version, and what it was made from."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lgnet.base.errors import LGNetError
from lgnet.base.files import hash_values

FORMAT_VERSION = 4


@dataclass(frozen=True)
class Step:
    """How one file came about."""

    algorithm: int
    settings: dict[str, Any]  # by dotted key
    overridden: list[str]  # the keys that `--set` gave
    recipe: str  # hash of the algorithm, the settings and the inputs' fingerprints
    fingerprint: str = ""  # hash of the recipe and the content


@dataclass(frozen=True)
class Header:
    kind: str
    lineage: dict[str, Step]  # this file and all its ancestors, by kind
    details: dict[str, Any]  # what else the kind stores
    format_version: int = FORMAT_VERSION

    @property
    def step(self) -> Step:
        return self.lineage[self.kind]

    def sealed(self, content_hash: Any) -> "Header":
        """This header with the fingerprint of the given content."""
        fingerprint = hash_values(self.step.recipe, self.details, content_hash)
        return replace(self, lineage=self.lineage | {self.kind: replace(self.step, fingerprint=fingerprint)})

    def dumps(self) -> str:
        """Always in the present format, so `details` must be."""
        values = {"kind": self.kind, "lineage": {kind: asdict(step) for kind, step in self.lineage.items()}}
        return json.dumps({"format_version": FORMAT_VERSION, **values, "details": self.details})

    @staticmethod
    def loads(text: str | bytes, path: Path) -> "Header":
        try:
            values = json.loads(text)
            if values["format_version"] > FORMAT_VERSION:
                raise LGNetError(
                    f"{path} has format version {values['format_version']}, and this LG-Net reads up to "
                    f"{FORMAT_VERSION}. Upgrade the package."
                )
            lineage = {kind: Step(**step) for kind, step in values["lineage"].items()}
            return Header(values["kind"], lineage, values["details"], values["format_version"])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise LGNetError(f"{path} has no valid LG-Net header.") from None


def algorithm_version(stage: str) -> int:
    """Raise the number in `algorithms/STAGE` when a change alters that stage's results. No file means 1."""
    path = Path(__file__).parents[1] / "algorithms" / stage
    return int(path.read_text()) if path.exists() else 1
