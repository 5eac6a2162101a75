"""A run's scores with their bootstrap resamples, as the evaluate stage stores them for comparing runs."""

import json
from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.files import atomic, hash_values
from lgnet.evaluation.metrics import HEADLINE
from lgnet.evaluation.paired import Outcome
from lgnet.store.index import NO_SPLIT, Index
from lgnet.store.provenance import FORMAT_VERSION

_FILE = "resamples.npz"


def read_outcome(reports: Path, model: str, split: str) -> Outcome:
    """`model` is lgnet or stage1."""
    metrics = json.loads((reports / "metrics.json").read_bytes())
    if split not in metrics[model]:
        raise LGNetError(f"{metrics['protocol']['dataset']} has no {split} split.")
    with np.load(reports / _FILE) as stored:
        samples = stored[f"{model}_{split}"]
        added_since = (0, len(HEADLINE) - samples.shape[1])
        samples = np.pad(samples, ((0, 0), added_since), constant_values=np.nan)
        return Outcome(str(stored["index"]), metrics[model][split], samples)


def scored_images(fingerprint: str, index: Index) -> str:
    """The same for two runs that score the same images: one index.h5, with the same rows left out."""
    return hash_values(fingerprint, np.flatnonzero(index.splits == NO_SPLIT).tolist())


def save_resamples(reports: Path, index: str, samples: dict[str, np.ndarray]) -> None:
    """`samples` are keyed by MODEL_SPLIT."""
    with atomic(reports / _FILE) as path, path.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, index=index, scores=HEADLINE, **samples)  # type: ignore[arg-type]
