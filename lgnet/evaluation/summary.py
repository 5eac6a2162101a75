"""A model's full scores on one split: with intervals, at both thresholds, and per attribute."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lgnet.base.console import note, percent, print_table, printable
from lgnet.evaluation.metrics import HEADLINE, Scorer, decide, intervals, leading_f1

_REMARKS = {
    "left_out": "Left out of mA and mAP, for lack of positives or negatives",
    "constant": "The same decision for every image",
    "only_in_model": "Not scored, as the dataset lacks them",
    "only_in_dataset": "Not scored, as the model lacks them",
}


@dataclass(frozen=True)
class Results:
    """(N, C) arrays for the images of one split."""

    attributes: Sequence[str]
    labels: np.ndarray
    probabilities: np.ndarray
    thresholds: Sequence[float | None]  # None where saved predictions have decided
    present: np.ndarray  # at the model's thresholds
    present_at_half: np.ndarray

    @staticmethod
    def decided(card: Any, labels: np.ndarray, probabilities: np.ndarray) -> "Results":
        """By the thresholds and groups of a `ModelCard`."""
        decisions = (decide(probabilities, thresholds, card.groups) for thresholds in (card.cutoffs, 0.5))
        return Results(card.attributes, labels, probabilities, card.cutoffs, *decisions)

    def only(self, columns: list[int], labels: np.ndarray) -> "Results":
        """Some of the attributes, with other labels."""
        arrays = (array[:, columns] for array in (self.present, self.present_at_half))
        names, thresholds = ([values[c] for c in columns] for values in (self.attributes, self.thresholds))
        return Results(names, labels, self.probabilities[:, columns], thresholds, *arrays)  # type: ignore[arg-type]

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.labels, self.probabilities, self.present)

    def confusion(self, group: list[int]) -> list[list[int]]:
        """How often each true member of a group was taken for each member, and lastly for none."""
        true, chosen = self.labels[:, group] == 1, self.present[:, group]
        return (true.T.astype(int) @ np.column_stack([chosen, ~chosen.any(1)])).tolist()

    def summary(self, samples: np.ndarray) -> dict[str, Any]:
        """Plain values for metrics.json. `samples` are this split's scores from `resample`."""
        scorer = self.scorer
        each = scorer.per_attribute()
        constant = np.isin(self.present.sum(0), (0, len(self.present)))
        return scorer.scores() | {
            "images": len(self.labels),
            "without_positives": scorer.without_positives(),
            "calibration_error": calibration_error(self.probabilities, self.labels),
            "intervals": intervals(samples),
            "at_half": Scorer(self.labels, self.probabilities, self.present_at_half).scores(),
            "left_out": [
                name for name, scored in zip(self.attributes, scorer.scored, strict=True) if not scored
            ],
            "constant": [name for name, same in zip(self.attributes, constant, strict=True) if same],
            # A list, which `dvc metrics show` leaves out of its table.
            "attributes": [
                {
                    "attribute": name,
                    "positives": int(scorer.positives[column]),
                    "threshold": self.thresholds[column],
                }
                | {
                    key: float(values[column]) if np.isfinite(values[column]) else None
                    for key, values in each.items()
                }
                for column, name in enumerate(self.attributes)
            ],
        }


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The gap in percent between probability and frequency, averaged over ten equal bins by their size."""
    known = labels >= 0
    bins = np.minimum(probabilities[known] * 10, 9).astype(int)
    return float(
        100 * np.abs(np.bincount(bins, probabilities[known] - labels[known])).sum() / max(known.sum(), 1)
    )


def seen_remarks(seen: dict[str, Any]) -> list[str]:
    """The sentences that go with a score, from the `seen` entry of its summary."""
    lines = []
    if seen["left_out"]:
        lines.append(
            f"Left out {seen['left_out']:,} images that this model, or one that it started from, "
            "saw in training or validation."
        )
    if seen["counted"]:
        lines.append(
            f"The model saw {seen['counted']:,} of these images in training or validation, "
            "so the scores run high."
        )
    if not seen["complete"]:
        lines.append(
            "The model has no record of its training images: saved predictions and models from LG-Net 0.2 "
            "keep none. If any of them are among these, the scores run high."
        )
    return lines


def print_scores(summaries: dict[str, dict[str, Any]], dataset: str, split: str) -> None:
    """One column per summary, and the last one's remarks."""

    def cell(summary: dict[str, Any], key: str) -> str:
        interval = summary["intervals"][key]
        return percent(summary[key]) + (f" ({interval[0]:.1f}-{interval[1]:.1f})" if interval else "")

    last = list(summaries.values())[-1]
    f1 = leading_f1(last)
    keys = HEADLINE if f1 == "f1" else dict.fromkeys(("mA", f1, "mAP", "common_mAP", *HEADLINE))
    rows = [[key, *(cell(summary, key) for summary in summaries.values())] for key in keys]
    rows += [
        [f"{key} at 0.5", *(percent(summary["at_half"][key]) for summary in summaries.values())]
        for key in ("mA", f1)
    ]
    title = f"{dataset}, split {split}: {last['images']:,} images, {len(last['attributes'])} attributes"
    print_table(["% (95% interval)", *summaries], rows, title)
    if f1 != "f1":
        note(
            f"Read pooled_f1 here: {last['without_positives']:.0f}% of the images have no positive label, "
            "and score 0 in accuracy, precision, recall and f1 even when the model is right."
        )
    for line in seen_remarks(last["seen"]):
        note(line)
    for key, text in _REMARKS.items():
        if last.get(key):
            note(printable(f"{text}: {', '.join(last[key])}"))
