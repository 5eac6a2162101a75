"""A dataset's labels, splits and people, as index.h5 stores them."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from lgnet.artefacts import Artefact, Writer

SPLITS = ("train", "val", "test")
UNKNOWN = -1


@dataclass(frozen=True)
class Index:
    """N images in the order of images.h5, and C attributes."""

    attributes: list[str]
    groups: list[list[int]]  # attributes of which exactly one holds
    mirror: list[int]  # whose label each attribute takes in a mirror image, or UNKNOWN
    protocol: str  # where the splits came from, in words
    names: list[str]
    labels: np.ndarray  # (N, C) int8: 1, 0 or UNKNOWN
    splits: np.ndarray  # (N,) positions in SPLITS
    people: np.ndarray  # (N,) the same number for the same person or track, or UNKNOWN
    contents: np.ndarray  # (N,) the same number for the same bytes

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.splits == SPLITS.index(split))

    def positive_rates(self) -> np.ndarray:
        """(C,) share of positives among known training labels, smoothed to stay inside (0, 1)."""
        labels = self.labels[self.rows("train")]
        return ((labels == 1).sum(0) + 0.5) / ((labels != UNKNOWN).sum(0) + 1)

    def leaks(self) -> dict[str, int | None]:
        """How many test images share a person, or their bytes, with training or validation data."""
        test = self.splits == SPLITS.index("test")
        known = self.people != UNKNOWN
        person = int(np.isin(self.people[test], self.people[known & ~test]).sum()) if known.any() else None
        return {"person": person, "bytes": int(np.isin(self.contents[test], self.contents[~test]).sum())}

    def summary(self) -> list[str]:
        sizes = ", ".join(f"{len(self.rows(split)):,} {split}" for split in SPLITS)
        leaks = self.leaks()
        person = "people are not known" if leaks["person"] is None else f"{leaks['person']:,} show a person"
        return [
            f"{len(self.names):,} images ({sizes}) and {len(self.attributes)} attributes.",
            f"Splits: {self.protocol}.",
            f"Test images that overlap with train or val: {leaks['bytes']:,} have the same bytes as an image "
            f"there; {person}{' who is there too' * (leaks['person'] is not None)}.",
        ]

    def write(self, writer: Writer) -> None:
        writer.append(
            names=np.frombuffer(os.fsencode("\0".join(self.names)), np.uint8),
            **{name: getattr(self, name) for name in _ARRAYS},
        )
        writer.details = {name: getattr(self, name) for name in _DETAILS} | {"rows": len(self.names)}

    @staticmethod
    def read(artefact: Artefact) -> "Index":
        values: dict[str, Any] = {name: artefact.header.details[name] for name in _DETAILS}
        values |= {name: artefact.read(name) for name in _ARRAYS}
        return Index(names=os.fsdecode(artefact.read("names").tobytes()).split("\0"), **values)


_DETAILS = ("attributes", "groups", "mirror", "protocol")
_ARRAYS = ("labels", "splits", "people", "contents")
