"""Paired differences between runs. Runs on one index draw the same resamples, so theirs can be subtracted."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lgnet.errors import LGNetError
from lgnet.files import atomic, hash_values
from lgnet.index import NO_SPLIT, Index
from lgnet.metrics import HEADLINE, Scores, intervals
from lgnet.provenance import FORMAT_VERSION

COMPARED = ("mA", "f1", "mAP", "common_mAP")
_FILE = "resamples.npz"


@dataclass(frozen=True)
class Outcome:
    """One model's scores on one split."""

    index: str  # from `scored_images`
    scores: Scores
    samples: np.ndarray  # (resamples, HEADLINE)

    @staticmethod
    def read(reports: Path, model: str, split: str) -> "Outcome":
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


def differences(
    ours: Sequence[Outcome], theirs: Sequence[Outcome], keys: Sequence[str] = COMPARED
) -> list[str]:
    """For each score: our mean minus theirs, with its 95% interval. Runs must share their images."""
    if len({(run.index, len(run.samples)) for run in (*ours, *theirs)}) > 1:
        return ["n/a"] * len(keys)

    def mean(runs: Sequence[Outcome]) -> np.ndarray:
        """The scores themselves in row 0, and the resamples below."""
        scores = np.array([[[run.scores.get(name) for name in HEADLINE]] for run in runs], float)
        return np.hstack([scores, [run.samples for run in runs]]).mean(0)

    gap = mean(ours) - mean(theirs)
    values, ends = dict(zip(HEADLINE, gap[0], strict=True)), intervals(gap[1:])
    return [
        f"{values[name]:+.1f} ({end[0]:.1f} to {end[1]:.1f})" if (end := ends[name]) else "n/a"
        for name in keys
    ]
