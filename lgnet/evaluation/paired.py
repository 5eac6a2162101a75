"""Paired differences between runs. Runs on the same images share their resamples, so these subtract."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lgnet.evaluation.metrics import HEADLINE, Scores, intervals

COMPARED = ("mA", "f1", "mAP", "common_mAP")


@dataclass(frozen=True)
class Outcome:
    """One model's scores on one split."""

    images: str  # the same for runs that scored the same images
    scores: Scores
    samples: np.ndarray  # (resamples, HEADLINE)


class Difference(NamedTuple):
    """With its 95% interval. All three are None where the score is undefined or the images differ."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return "n/a" if self.value is None else f"{self.value:+.1f} ({self.low:.1f} to {self.high:.1f})"


def compared_with(f1: str) -> list[str]:
    """COMPARED, with the F1 that `leading_f1` chose."""
    return [f1 if key == "f1" else key for key in COMPARED]


def differences(
    ours: Sequence[Outcome], theirs: Sequence[Outcome], keys: Sequence[str] = COMPARED
) -> list[Difference]:
    """For each score: our mean minus theirs."""
    if len({(run.images, len(run.samples)) for run in (*ours, *theirs)}) > 1:
        return [Difference() for _ in keys]

    def mean(runs: Sequence[Outcome]) -> np.ndarray:
        """The scores themselves in row 0, and the resamples below."""
        scores = np.array([[[run.scores.get(name) for name in HEADLINE]] for run in runs], float)
        return np.hstack([scores, [run.samples for run in runs]]).mean(0)

    gap = mean(ours) - mean(theirs)
    values, ends = dict(zip(HEADLINE, gap[0], strict=True)), intervals(gap[1:])
    return [Difference(float(values[key]), *end) if (end := ends[key]) else Difference() for key in keys]
