"""The one record that every dataset reader yields."""

from dataclasses import dataclass, field

import numpy as np

UNSPLIT = 3  # in `splits`: the row is from a joined dataset that has none


@dataclass
class Annotations:
    """N rows and C attributes, as the source gives them. Nothing has been checked or chosen yet."""

    images: list[str]  # as the source names them, relative to the root. A box is part of the name.
    origins: list[str]  # for messages: "labels.csv row 12"
    attributes: list[str]
    labels: np.ndarray  # (N, C): 1, 0 or UNKNOWN; any other number is reported if its attribute is chosen
    splits: np.ndarray | None = None  # (N,) positions in SPLITS; NO_SPLIT leaves a row out
    people: list[str] | None = None  # a person or track; "" where it is not known
    published: list[str] | None = None  # the default attributes, if not all
    groups: list[list[str]] = field(default_factory=list)  # where exactly one is meant to hold
    partitions: int = 1
    problems: list[tuple[int, str]] = field(default_factory=list)  # row and cause
    readings: list[str] = field(default_factory=list)  # how each file and column was read, in words
    guessed: np.ndarray | None = None  # (N, C): whether a model made the label
    frame_sizes: dict[int, tuple[int, int]] = field(
        default_factory=dict
    )  # by row: the stated width and height
    parts: np.ndarray | None = None  # (N,) which of the joined datasets a row is from


def numbered(file: str, count: int) -> list[str]:
    return [f"{file} row {row}" for row in range(1, count + 1)]


def with_prefix(attributes: list[str], prefix: str) -> list[str]:
    return [name for name in attributes if name.casefold().startswith(prefix.casefold())]
