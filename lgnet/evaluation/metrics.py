"""Decisions from probabilities, and the field's scores for them, in percent.

Arrays are (N images, C attributes). Unknown labels count in no score.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

COMMON = 20  # positives that an attribute needs to count in common_mAP
HEADLINE = ("mA", "accuracy", "precision", "recall", "f1", "f1_per_image", "mAP", "common_mAP", "pooled_f1")

Scores = dict[str, float | None]  # None where no attribute or image qualifies


class Decider:
    """Present at or above the threshold. In an exclusive group, only the one that is most times above it."""

    def __init__(self, thresholds: Any, groups: Sequence[Sequence[int]]) -> None:
        self._thresholds, self._groups = np.asarray(thresholds), np.arange(len(groups))
        # Shorter groups repeat their first member, so that one array holds them all.
        longest = max(map(len, groups), default=0)
        self._members = np.array([[*group, *[group[0]] * (longest - len(group))] for group in groups], int)

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        thresholds = self._thresholds.astype(probabilities.dtype)
        present = probabilities >= thresholds
        if len(self._groups):
            ratios = probabilities / np.maximum(thresholds, 1e-12)
            rows = np.arange(len(present))[:, None]
            winners = self._members[self._groups, ratios[:, self._members].argmax(2)]
            passed = present[rows, winners]
            present[:, self._members] = False
            present[rows, winners] = passed
        return present


def decide(probabilities: np.ndarray, thresholds: Any, groups: Sequence[Sequence[int]]) -> np.ndarray:
    return Decider(thresholds, groups)(probabilities)


def one_per_group(thresholds: Any, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """Scales each group's thresholds to just under its probabilities' sum of 1, so that one always passes."""
    thresholds = np.array(thresholds, float)
    for group in map(list, groups):
        thresholds[group] *= 0.999 / thresholds[group].sum()
    return thresholds


def likeliest_per_group(thresholds: Any, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """Makes each group's thresholds equal, so that its likeliest member is the one present."""
    equal = np.array(thresholds, float)
    for group in map(list, groups):
        equal[group] = 1
    return one_per_group(equal, groups)


def leading_f1(summary: dict[str, Any]) -> str:
    """The F1 to show first. The paper's misleads once images without any positive are more than a few."""
    return "pooled_f1" if summary.get("without_positives", 0) > 1 else "f1"


class Scorer:
    """Sorts once, so that each bootstrap resample, given as a weight per image, is cheap."""

    def __init__(self, labels: np.ndarray, probabilities: np.ndarray, present: np.ndarray) -> None:
        self._positive, self._negative = labels == 1, labels == 0
        self.positives, self.negatives = self._positive.sum(0), self._negative.sum(0)
        self.scored = (self.positives > 0) & (self.negatives > 0)
        self.set_decisions(present)

        # For each attribute: its known images by falling probability, and where each positive's tie ends.
        self._rankings = []
        for column in np.flatnonzero(self.scored):
            known = np.flatnonzero(labels[:, column] >= 0)
            order = known[np.argsort(-probabilities[known, column], kind="stable")]
            falling, hits = -probabilities[order, column], self._positive[order, column]
            tie_ends = np.searchsorted(falling, falling[hits], side="right") - 1
            self._rankings.append((column, order, order[hits], tie_ends, np.cumsum(hits)[tie_ends] - 1))

    def set_decisions(self, present: np.ndarray) -> None:
        hit, false_alarm = present & self._positive, present & self._negative
        self._cells = np.hstack([hit, self._positive, false_alarm, self._negative]).astype(np.float32)
        correct, true, predicted = hit.sum(1), self._positive.sum(1), (hit | false_alarm).sum(1)
        denominators = np.stack([true + predicted - correct, predicted, true, (true + predicted) / 2], axis=1)
        self._per_image = correct[:, None] / np.maximum(denominators, 0.5)  # an empty one scores 0
        self._totals = np.stack([correct, true + predicted], axis=1).astype(float)
        self._labelled = (self._positive | self._negative).any(1)

    def without_positives(self) -> float:
        """The share of the labelled images that have no positive label, in percent."""
        return float(100 * (self._labelled & ~self._positive.any(1)).sum() / max(self._labelled.sum(), 1))

    def per_attribute(self, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """(C,) arrays of the label-based scores, with NaN where undefined."""
        weights = np.ones(len(self._cells)) if weights is None else weights
        counts = (weights.astype(np.float32) @ self._cells).astype(float)
        hits, positives, false_alarms, negatives = counts.reshape(4, -1)
        average_precision = np.full(len(hits), np.nan)
        with np.errstate(invalid="ignore", divide="ignore"):
            for column, order, positive_rows, tie_ends, last_hits in self._rankings:
                gains = weights[positive_rows]
                precision = gains.cumsum()[last_hits] / np.maximum(weights[order].cumsum()[tie_ends], 1)
                average_precision[column] = gains @ precision / gains.sum()
            return {
                "mA": 50 * (hits / positives + 1 - false_alarms / negatives),
                "accuracy": 100 * (hits + negatives - false_alarms) / (positives + negatives),
                "precision": 100 * hits / (hits + false_alarms),
                "recall": 100 * hits / positives,
                "f1": 200 * hits / (hits + false_alarms + positives),
                "AP": 100 * average_precision,
            }

    def scores(self, weights: np.ndarray | None = None) -> Scores:
        """`f1` is the paper's, from mean precision and recall. `f1_per_image` averages each image's.

        `pooled_f1` counts all decisions together, so that an image without positives does not score 0.
        """
        attributes = self.per_attribute(weights)
        counted = self._labelled * (1.0 if weights is None else weights)
        accuracy, precision, recall, f1_per_image = 100 * counted @ self._per_image / max(counted.sum(), 1)
        hits, true_and_predicted = counted @ self._totals
        scores: Scores = {
            "mA": _mean(attributes["mA"]),
            "accuracy": float(accuracy),
            "precision": float(precision),
            "recall": float(recall),
            "f1": float(2 * precision * recall / max(precision + recall, 1e-12)),
            "f1_per_image": float(f1_per_image),
            "mAP": _mean(attributes["AP"]),
            "common_mAP": _mean(attributes["AP"][self.positives >= COMMON]),
            "pooled_f1": float(200 * hits / max(true_and_predicted, 1)),
        }
        return scores if self._labelled.any() else dict.fromkeys(scores)


def resample(scorers: Sequence[Scorer], people: np.ndarray, count: int) -> np.ndarray:
    """(scorers, count, HEADLINE) scores on shared bootstrap resamples of people; a negative id is nobody."""
    alone = -1 - np.arange(len(people))
    _, unit = np.unique(np.where(people < 0, alone, people), return_inverse=True)
    units = unit.max() + 1
    random = np.random.default_rng(0)
    samples = np.empty((len(scorers), count, len(HEADLINE)))
    for draw in range(count):
        weights = np.bincount(random.integers(units, size=units), minlength=units)[unit].astype(float)
        for number, scorer in enumerate(scorers):
            scores = scorer.scores(weights)
            samples[number, draw] = np.array([scores[name] for name in HEADLINE], float)
    return samples


def intervals(samples: np.ndarray) -> dict[str, list[float] | None]:
    """The ends of the central 95% of (count, HEADLINE) resampled scores, or of their differences."""
    return {
        name: np.nanpercentile(values, [2.5, 97.5]).tolist() if np.isfinite(values).any() else None
        for name, values in zip(HEADLINE, samples.T, strict=True)
    }


def _mean(values: np.ndarray) -> float | None:
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else None
