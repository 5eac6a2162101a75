"""Remembers the split of every image that was ever drawn, also while its row is out of the table."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from lgnet.base.console import note
from lgnet.base.errors import LGNetError
from lgnet.base.files import hash_values
from lgnet.config.settings import Dataset
from lgnet.datasets.splits import TEST, hash_texts
from lgnet.store.hdf5 import Artefact, write_artefact
from lgnet.store.index import NO_SPLIT, Index
from lgnet.store.provenance import Header, Step
from lgnet.store.stages import KINDS

_SETTINGS = ("partition", "split", "split_seed", "val_share", "test_share", "near_duplicates")


class SplitMemory:
    """One file for each way of drawing: another `split_seed` draws anew, and the old one comes back."""

    def __init__(
        self,
        folders: Sequence[Path],
        settings: Dataset,
        draws_test: bool,
        names: list[str],
        digests: np.ndarray,
    ) -> None:
        """The last of `folders` is the dataset's own. Without any, there is nothing to remember."""
        self._names, self._digests = hash_texts(names), digests
        self._way = _way(asdict(settings), draws_test)
        self._known = {"names": self._names[:0], "digests": digests[:0], "splits": np.zeros(0, np.int8)}
        if folders and self._path(folders[-1]).exists():
            stored = Artefact(self._path(folders[-1]), "Delete it, and the splits are taken from index.h5.")
            self._known = {name: stored.read(name) for name in self._known}
        elif folders and (path := _last_index(folders)):
            self._take_over(path)

    def by_content(self) -> np.ndarray:
        return _look_up(self._digests, self._known["digests"], self._known["splits"], NO_SPLIT)

    def by_name(self) -> np.ndarray:
        return _look_up(self._names, self._known["names"], self._known["splits"], NO_SPLIT)

    def learn(self, splits: np.ndarray) -> None:
        now = {"names": self._names, "digests": self._digests, "splits": splits.astype(np.int8)}
        gone = ~np.isin(self._known["digests"], self._digests)
        self._known = {name: np.concatenate([now[name], self._known[name][gone]]) for name in now}

    def save(self, folder: Path) -> None:
        header = Header("splits", {"splits": Step(1, self._way, [], "")}, {})
        with write_artefact(self._path(folder), header) as writer:
            writer.append(**self._known)

    def _path(self, folder: Path) -> Path:
        return folder / "splits" / f"{hash_values(self._way)[:10]}.h5"

    def _take_over(self, path: Path) -> None:
        """An index from an earlier release, or from `dvc pull`, comes without a memory."""
        try:
            stored = Artefact(path)
            index = Index.read(stored)
        except LGNetError:
            return  # a damaged index is simply made again
        settings = {key.partition(".")[2]: value for key, value in stored.header.step.settings.items()}
        if "drawn" not in index.protocol or _way(settings, index.protocol.startswith("drawn")) != self._way:
            return
        names, digests = hash_texts(index.names), index.digests
        if "digests" not in stored:
            digests = _look_up(names, self._names, self._digests, 0)
        drawn = (index.splits != TEST) | self._way["draws_test"]
        self._known = {"names": names[drawn], "digests": digests[drawn], "splits": index.splits[drawn]}


def _way(settings: dict[str, Any], draws_test: bool) -> dict[str, Any]:
    settings = {"near_duplicates": "together"} | settings  # indexes before format 3 lack it
    return {key: settings[key] for key in _SETTINGS} | {"draws_test": draws_test}


def _look_up(wanted: np.ndarray, keys: np.ndarray, values: np.ndarray, absent: int) -> np.ndarray:
    """The value of the first key that equals each wanted one."""
    found = np.full(len(wanted), absent, values.dtype)
    unique, first = np.unique(keys, return_index=True)
    present = np.isin(wanted, unique)
    found[present] = values[first[np.searchsorted(unique, wanted[present])]]
    return found


def _last_index(folders: Sequence[Path]) -> Path | None:
    """Under the dvc.yaml of 0.2, DVC removes index.h5 before the stage runs. Its cache still has it."""
    paths = [folder / KINDS["index"].file for folder in folders]
    if found := next((path for path in paths if path.exists()), None):
        return found
    if not (Path("dvc.lock").exists() and Path(".dvc").is_dir()):
        return None
    stages = (yaml.safe_load(Path("dvc.lock").read_bytes()) or {}).get("stages", {})
    for output in stages.get(f"index@{folders[-1].name}", {}).get("outs", []):
        if Path(output["path"]) == paths[-1]:
            from dvc.repo import Repo  # slow

            with Repo(".") as repo:
                cached = Path(repo.cache.local.oid_to_path(output["md5"]))
            if cached.exists():
                return cached
            note(f"The {paths[-1]} that dvc.lock lists is not here, so its drawn splits may not be these.")
    return None
