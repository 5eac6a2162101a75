"""MATLAB files, read by field name. Their indices are 1-based."""

from pathlib import Path
from typing import Any

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.store.index import NO_SPLIT


def load(file: Path) -> dict[str, Any]:
    import scipy.io  # slow, and only these formats need it

    try:
        return scipy.io.loadmat(file, simplify_cells=True)
    except Exception as error:  # scipy's parser raises many kinds
        raise LGNetError(f"{file} is not a readable MATLAB file of version 7 or older ({error}).") from None


def strings(cells: Any) -> list[str]:
    return [str(cell).strip() for cell in np.ravel(cells)]


def positions(indices: Any) -> np.ndarray:
    return np.ravel(indices).astype(np.int64) - 1


def partition(structs: Any, number: int, fields: tuple[str, str, str], rows: int) -> tuple[np.ndarray, int]:
    """Each row's split in one partition, whose `fields` list train, val and test; and how many there are."""
    structs = [structs] if isinstance(structs, dict) else list(structs)
    splits = np.full(rows, NO_SPLIT)
    for struct in structs[number - 1 : number]:
        for split, field in enumerate(fields):
            if field:
                splits[positions(struct[field])] = split
    return splits, len(structs)
