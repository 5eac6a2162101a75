"""Chooses attributes by name, and works out which are exclusive and which a mirror image changes."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from lgnet.base.errors import LGNetError, suggestion
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.image_names import folded
from lgnet.store.index import UNKNOWN

MAX_ATTRIBUTES = 1000

_SIDE = re.compile(r"(?<![A-Za-z])(?:left|right|LEFT|RIGHT)(?![a-z])|(?<![A-Z])(?:Left|Right)(?![a-z])")


def matches(name: str, pattern: str) -> bool:
    """In any letter case, with * as the only wildcard. `colour` also matches `colour=red`."""
    name, pattern = folded(name), re.sub(r"([\[?])", r"[\1]", folded(pattern))
    return fnmatchcase(name, pattern) or fnmatchcase(name.partition("=")[0], pattern)


def same_names(ours: Sequence[str], theirs: Sequence[str]) -> dict[int, int]:
    """Their position for each of ours that they have: `Short sleeve` is `ShortSleeve` and `short_sleeve`."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_]+|(?<=\D)-|-(?=\D)", "", folded(name))  # the hyphen in 1-5 is no space

    exact = {folded(name): position for position, name in enumerate(theirs)}
    loose = {plain(name): position for position, name in enumerate(theirs)}
    found = {position: exact.get(folded(name), loose.get(plain(name))) for position, name in enumerate(ours)}
    return {position: other for position, other in found.items() if other is not None}


def find(attributes: Sequence[str], patterns: Sequence[str], setting: str) -> list[int]:
    """The positions that the patterns name, in the patterns' order."""
    found = []
    for pattern in patterns:
        hits = [column for column, name in enumerate(attributes) if matches(name, pattern)]
        if not hits:
            raise LGNetError(
                f"`{setting}` names '{pattern}', which is no attribute. {suggestion(pattern, attributes)}"
            )
        found += hits
    return list(dict.fromkeys(found))


def choose(annotations: Annotations, patterns: Sequence[str]) -> list[int]:
    """The columns to use. The pattern `published` stands for the default set."""
    names = annotations.attributes
    default = (
        [names.index(name) for name in annotations.published] if annotations.published else range(len(names))
    )
    columns: list[int] = []
    for pattern in patterns or ["published"]:
        columns += default if pattern == "published" else find(names, [pattern], "attributes")
    columns = list(dict.fromkeys(columns))
    if len(columns) > MAX_ATTRIBUTES:
        raise LGNetError(f"{len(columns):,} attributes are over the limit of {MAX_ATTRIBUTES:,}.")
    name, count = Counter(folded(names[column]) for column in columns).most_common(1)[0]
    if count > 1:
        raise LGNetError(f"{count} columns are named '{name}'. Rename all but one.")
    return columns


def exclusive_groups(
    attributes: list[str], labels: np.ndarray, proposed: list[list[str]], declared: Sequence[Sequence[str]]
) -> list[list[int]]:
    """A reader's group holds if the labels bear it out, which a chosen part of it may not."""

    def share_with_one(group: list[int]) -> float:
        known = labels[:, group][(labels[:, group] != UNKNOWN).all(1)]
        return float((known.sum(1) == 1).mean()) if len(known) else 1.0

    groups = [find(attributes, patterns, "exclusive") for patterns in declared]
    for group in groups:
        if len(group) < 2 or share_with_one(group) < 0.9:
            names = ", ".join(attributes[column] for column in group)
            raise LGNetError(
                f"`exclusive` lists {names}, but many images do not have exactly one of several."
            )
    taken = [column for group in groups for column in group]
    if len(taken) != len(set(taken)):
        raise LGNetError("`exclusive` lists an attribute in two groups.")
    for members in proposed:
        group = [column for column, name in enumerate(attributes) if name in members]
        if len(group) > 1 and not set(group) & set(taken) and share_with_one(group) >= 0.98:
            groups.append(group)
    return groups


def mirror_columns(attributes: list[str], declared: Sequence[Sequence[str]]) -> list[int]:
    """Whose label each attribute takes in a mirror image.

    Names that differ only in the words left and right are a pair without being declared. Such a name
    without a partner gets UNKNOWN. A declared pair may name one attribute twice, to say that it stays.
    """
    positions = {folded(name): column for column, name in enumerate(attributes)}
    mirror = []
    for name in attributes:
        other = _SIDE.sub(lambda side: "right" if side[0].lower() == "left" else "left", name)
        mirror.append(positions.get(folded(other), UNKNOWN))
    for pair in declared:
        first, second = (find(attributes, [name], "mirror") for name in pair)
        if len(first) != 1 or len(second) != 1:
            raise LGNetError(f"`mirror` takes pairs of single attributes, not {list(pair)}.")
        mirror[first[0]], mirror[second[0]] = second[0], first[0]
    if any(other != UNKNOWN and mirror[other] != column for column, other in enumerate(mirror)):
        raise LGNetError("`mirror` gives an attribute two partners.")
    return mirror
