"""Keeps a stage's finished rows in its work folder, so that a killed run loses only what was in flight."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.files import atomic
from lgnet.store.hdf5 import write_artefact
from lgnet.store.workspace import Job

_BLOCK = 1000


class Shards:
    def __init__(self, job: Job, rows: int) -> None:
        self._job = job
        self._rows = rows
        self._finished = np.zeros(rows, bool)
        for path in self._paths():
            start, stop = map(int, path.stem.split("-"))
            self._finished[start:stop] = True

    @property
    def done(self) -> int:
        return int(self._finished.sum())

    def missing(self, size: int, costs: np.ndarray | None = None, budget: int = 0) -> list[range]:
        """Runs of unfinished rows: up to `size` long, and ending early once their costs pass the budget."""
        shards: list[range] = []
        spent = 0
        for row in np.flatnonzero(~self._finished).tolist():
            if shards and shards[-1].stop == row and len(shards[-1]) < size and spent <= budget:
                shards[-1] = range(shards[-1].start, row + 1)
            else:
                shards.append(range(row, row + 1))
                spent = 0
            spent += 0 if costs is None else costs[row]
        return shards

    def save(self, shard: range, **arrays: np.ndarray) -> None:
        with atomic(self._job.work / f"{shard.start:010d}-{shard.stop}.npz") as path, path.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    def saved(self) -> Iterator[dict[str, np.ndarray]]:
        """Each shard's arrays, in the order of their rows."""
        return map(self._load, self._paths())

    def merge(self, **details: object) -> None:
        """Writes the stage's file. Rows go in by fixed blocks, so its bytes do not depend on the shards."""
        with write_artefact(self._job.output, self._job.header) as writer:
            writer.details = {"rows": self._rows} | details
            pending: dict[str, np.ndarray] = {}
            for arrays in self.saved():
                for name, rows in arrays.items():
                    pending[name] = np.concatenate([pending[name], rows]) if name in pending else rows
                while len(next(iter(pending.values()))) >= _BLOCK:
                    writer.append(**{name: rows[:_BLOCK] for name, rows in pending.items()})
                    pending = {name: rows[_BLOCK:] for name, rows in pending.items()}
            writer.append(**pending)

    def _paths(self) -> list[Path]:
        return sorted(self._job.work.glob("[0-9]*.npz"))

    @staticmethod
    def _load(path: Path) -> dict[str, np.ndarray]:
        try:
            with np.load(path) as arrays:
                return dict(arrays)
        except Exception:  # zip and numpy raise many kinds
            path.unlink()
            raise LGNetError(f"{path} was damaged and has been removed. Run the command again.") from None
