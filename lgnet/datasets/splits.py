"""Draws the splits that a dataset lacks.

A *unit* is a set of images that must stay on one side: those of one person, and near-duplicates. A hash
gives each unit a place from 0 to 1, and the place decides its split. So no unit depends on the other rows.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Dataset
from lgnet.datasets.twins import linked
from lgnet.store.index import NO_SPLIT, UNKNOWN

TRAIN, VAL, TEST = range(3)


@dataclass(frozen=True)
class Pool:
    """The N images to draw from."""

    digests: np.ndarray
    people: Sequence[str]  # the person's name, or ""
    twins: np.ndarray
    earlier: np.ndarray  # the split that this very image had, or NO_SPLIT
    namesake: np.ndarray  # the split that a file of this name had, or NO_SPLIT


def shares_to_draw(given: np.ndarray | None, settings: Dataset) -> dict[int, float]:
    if given is None:
        return {TEST: settings.test_share, VAL: settings.val_share}
    return {} if (given == VAL).any() or not (given == TRAIN).any() else {VAL: settings.val_share}


def describe(shares: dict[int, float], people_known: bool, settings: Dataset) -> str:
    """Where the splits come from, in words."""
    if settings.split == "person" and not people_known:
        raise LGNetError("`split` is person, but this dataset does not say who is in each image.")
    by_person = people_known and settings.split != "random"
    how = f"by {'person' if by_person else 'image'} with seed {settings.split_seed}"
    if TEST in shares:
        return f"drawn {how}"
    as_given = f"as given (partition {settings.partition})"
    return f"{as_given}, with val drawn from train {how}" if shares else as_given


def draw(pool: Pool, shares: dict[int, float], settings: Dataset) -> np.ndarray:
    """(N,) splits. An image keeps the one that it had, and a new image joins its unit's."""
    names = sorted(set(pool.people) - {""}) if settings.split != "random" else []
    ranks = {name: rank for rank, name in enumerate(names)}
    people = np.array([ranks.get(person, UNKNOWN) for person in pool.people])
    units = find_units(people, pool.twins if settings.near_duplicates == "together" else pool.digests)
    sizes = np.bincount(units)

    assigned = np.full(len(sizes), NO_SPLIT)
    named = pool.namesake != NO_SPLIT
    assigned[units[named]] = pool.namesake[named]
    for split in (TEST, VAL, TRAIN):  # a unit that lies on several sides grows on the training side
        assigned[units[pool.earlier == split]] = split

    places = _places(units, people, names, pool.digests, settings.split_seed)
    free = np.flatnonzero(assigned == NO_SPLIT)
    free = free[np.argsort(places[free], kind="stable")]
    edge, waiting = 0.0, [split for split, share in shares.items() if share]
    while waiting and len(free):
        split = waiting.pop(0)
        edge, target = edge + shares[split], shares[split] * len(units)
        fitting = free[sizes[free] <= max(1.5 * target, sizes[free].min())]
        totals = sizes[assigned == split].sum() + np.concatenate([[0], sizes[fitting].cumsum()])
        # Chance can leave a small dataset without val, and large units can starve a split. Only then is
        # the edge moved: single images hardly ever stray by 3.5 standard deviations.
        slack = min(target / 2, 3.5 * target**0.5)
        count = min(int(np.searchsorted(places[fitting], edge)), int((totals[1:] <= target + slack).sum()))
        count = max(count, int(np.searchsorted(totals, target - slack)))
        reserved = sum(other not in assigned for other in (*waiting, TRAIN))
        assigned[fitting[: max(0, min(count, len(free) - reserved))]] = split
        free = free[assigned[free] == NO_SPLIT]
    assigned[free] = TRAIN
    return np.where(pool.earlier == NO_SPLIT, assigned[units], pool.earlier)


def hash_texts(texts: list[str]) -> np.ndarray:
    """(N,) uint64, the same on every machine."""
    hashes = (hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=8) for text in texts)
    return np.frombuffer(b"".join(digest.digest() for digest in hashes), "<u8")


def find_units(people: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """(N,) numbers from 0."""
    rows = np.arange(len(people))

    def first_with_the_same(keys: np.ndarray) -> np.ndarray:
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return first[inverse]

    links = np.where(people == UNKNOWN, rows, first_with_the_same(people)), first_with_the_same(twins)
    return linked(len(rows), np.tile(rows, 2), np.concatenate(links))


def _places(
    units: np.ndarray, people: np.ndarray, names: list[str], digests: np.ndarray, seed: int
) -> np.ndarray:
    """Each unit goes by its first person's name, or else by its lowest digest."""
    order = np.lexsort((digests, people, people == UNKNOWN, units))
    leaders = order[np.diff(units[order], prepend=UNKNOWN) > 0]
    keys = zip(people[leaders].tolist(), digests[leaders].tolist(), strict=True)
    return (
        hash_texts([f"{seed} {digest if person == UNKNOWN else names[person]}" for person, digest in keys])
        / 2.0**64
    )
