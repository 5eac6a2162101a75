"""Makes the splits that a dataset lacks, keeping each person and each repeated image on one side."""

import numpy as np

from lgnet.errors import LGNetError
from lgnet.index import UNKNOWN
from lgnet.settings import Dataset

TRAIN, VAL, TEST = range(3)


def complete_splits(
    given: np.ndarray | None, people: np.ndarray, contents: np.ndarray, settings: Dataset
) -> tuple[np.ndarray, str]:
    """(N,) splits, and where they came from in words."""
    known = bool((people != UNKNOWN).any())
    if settings.split == "person" and not known:
        raise LGNetError("`split` is person, but this dataset does not say who is in each image.")
    by_person = known and settings.split != "random"
    how = f"by {'person' if by_person else 'image'} with seed {settings.split_seed}"
    if given is not None and settings.split == "given":
        if (given == VAL).any() or not (given == TRAIN).any():
            return given, f"as given (partition {settings.partition})"
        splits, shares = given.copy(), {VAL: settings.val_share}
        protocol = f"as given (partition {settings.partition}), with val drawn from train {how}"
    else:
        splits, shares = np.full(len(people), TRAIN), {TEST: settings.test_share, VAL: settings.val_share}
        protocol = f"drawn {how}"

    rows = np.flatnonzero(splits == TRAIN)
    units = _units(people[rows] if by_person else np.full(len(rows), UNKNOWN), contents[rows])
    sizes = np.bincount(units)
    # RandomState's stream is fixed across numpy versions.
    order = np.random.RandomState(settings.split_seed).permutation(len(sizes))
    assigned = np.full(len(sizes), TRAIN)
    for split, share in shares.items():
        if share:
            # Up to the share, at least one unit, and never the last one.
            taken = min(np.searchsorted(sizes[order].cumsum(), share * len(rows)) + 1, len(order) - 1)
            assigned[order[:taken]], order = split, order[taken:]
    splits[rows] = assigned[units]
    return splits, protocol


def _units(people: np.ndarray, contents: np.ndarray) -> np.ndarray:
    """Numbers the sets of rows that a person or identical bytes tie together."""
    from scipy.sparse import coo_array, csgraph  # slow, and published splits do without it

    rows = np.arange(len(people))
    links = []
    for keys in (np.where(people == UNKNOWN, -1 - rows, people), contents):
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        links.append(first[inverse])
    graph = coo_array(
        (np.ones(2 * len(rows)), (np.tile(rows, 2), np.concatenate(links))), shape=(len(rows),) * 2
    )
    return csgraph.connected_components(graph, directed=False)[1]
