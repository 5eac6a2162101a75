"""A dataset's labels, splits and people, as index.h5 stores them."""

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lgnet.store.seen import Seen

if TYPE_CHECKING:  # the light install has no h5py
    from lgnet.store.hdf5 import Artefact, Writer

SPLITS = ("train", "val", "test")
UNKNOWN = -1
NO_SPLIT = -1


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
    twins: np.ndarray  # (N,) the same number for near-duplicates
    digests: np.ndarray  # (N,) uint64, which tell a file again in any dataset; 0 before format 3
    guessed: np.ndarray | None = None  # (N, C): whether a model made the label, if it made any

    @property
    def truth(self) -> np.ndarray:
        """The labels that a score may count."""
        return self.labels if self.guessed is None else np.where(self.guessed, UNKNOWN, self.labels)

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.splits == SPLITS.index(split))

    def training_rows(self, train_on: str = "train") -> np.ndarray:
        return np.concatenate([self.rows(split) for split in train_on.split("+")])

    def unlearnable(self, train_on: str = "train") -> np.ndarray:
        """(C,) whether training lacks positives or negatives of an attribute."""
        labels = self.labels[self.training_rows(train_on)]
        return ~((labels == 1).any(0) & (labels == 0).any(0))

    def seen_in_training(self, train_on: str) -> Seen:
        return Seen(self.digests[self.training_rows(train_on)], self.digests[self.rows("val")])

    def apart_from(self, seen: Seen) -> "Index":
        """Without the val and test images that a model has seen. Val never empties: training needs it."""
        splits = self.splits.copy()
        for split in ("val", "test"):
            rows = self.rows(split)
            spoilt = seen.spoils(self.digests[rows], split)
            if split == "test" or not spoilt.all():
                splits[rows[spoilt]] = NO_SPLIT
        return replace(self, splits=splits)

    def with_unlabelled(self, digests: np.ndarray) -> "Index":
        """With further training images, of which nothing else is known."""

        def longer(name: str) -> np.ndarray:
            array, value = getattr(self, name), SPLITS.index("train") if name == "splits" else UNKNOWN
            return np.concatenate([array, np.full((len(digests), *array.shape[1:]), value, array.dtype)])

        arrays = {name: longer(name) for name in _ARRAYS if name != "digests"}
        guessed = None if self.guessed is None else longer("guessed")
        names, digests = self.names + [""] * len(digests), np.concatenate([self.digests, digests])
        return replace(self, names=names, digests=digests, guessed=guessed, **arrays)  # type: ignore[arg-type]

    def positive_rates(self) -> np.ndarray:
        """(C,) share of positives among known training labels, smoothed to stay inside (0, 1)."""
        labels = self.labels[self.rows("train")]
        return ((labels == 1).sum(0) + 0.5) / ((labels != UNKNOWN).sum(0) + 1)

    def leaks(self) -> dict[str, int | None]:
        """How many test images share a person, their bytes or a near-duplicate with train or val."""
        test = self.splits == SPLITS.index("test")

        def count(keys: np.ndarray) -> int:
            return int(np.isin(keys[test], keys[~test & (keys != UNKNOWN)]).sum())

        person = count(self.people) if (self.people != UNKNOWN).any() else None
        return {"person": person, "bytes": count(self.contents), "near_duplicates": count(self.twins)}

    def summary(self) -> list[str]:
        sizes = ", ".join(f"{len(self.rows(split)):,} {split}" for split in SPLITS)
        leaks = self.leaks()
        person = "people are not known"
        if leaks["person"] is not None:
            person = f"{leaks['person']:,} show a person who is there too"
        return [
            f"{len(self.names):,} images ({sizes}) and {len(self.attributes)} attributes.",
            f"Splits: {self.protocol}.",
            f"Test images that overlap with train or val: {leaks['near_duplicates']:,} have a near-duplicate "
            f"there, of which {leaks['bytes']:,} have the same bytes; {person}.",
        ]

    def write(self, writer: "Writer") -> None:
        writer.append(
            names=np.frombuffer(os.fsencode("\0".join(self.names)), np.uint8),
            **{name: getattr(self, name) for name in _ARRAYS},
        )
        if self.guessed is not None:
            writer.append(guessed=self.guessed)
        writer.details = {name: getattr(self, name) for name in _DETAILS} | {"rows": len(self.names)}

    @staticmethod
    def read(artefact: "Artefact") -> "Index":
        values: dict[str, Any] = {name: artefact.header.details[name] for name in _DETAILS}
        values |= {name: artefact.read(name) for name in (*_ARRAYS, "guessed") if name in artefact}
        values.setdefault("twins", values["contents"])
        values.setdefault("digests", np.zeros(len(artefact), np.uint64))
        return Index(names=os.fsdecode(artefact.read("names").tobytes()).split("\0"), **values)


_DETAILS = ("attributes", "groups", "mirror", "protocol")
_ARRAYS = ("labels", "splits", "people", "contents", "twins", "digests")
