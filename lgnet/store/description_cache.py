"""Keeps what SigLIP 2 has seen in each image, so that `lgnet label` looks only once and can resume."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.store.provenance import FORMAT_VERSION


class DescriptionCache:
    """`maker` names all that the descriptions depend on. Those of another maker are passed over."""

    def __init__(self, connection: sqlite3.Connection, maker: str) -> None:
        self._connection, self._maker = connection, maker

    def get(self, digest: bytes) -> np.ndarray | None:
        query = "select vectors from descriptions where maker = ? and digest = ?"
        found = self._connection.execute(query, (self._maker, digest)).fetchone()
        return found and np.frombuffer(found[0], "<f2")

    def put(self, digests: Sequence[bytes], vectors: np.ndarray) -> None:
        rows = [
            (self._maker, key, own.astype("<f2").tobytes()) for key, own in zip(digests, vectors, strict=True)
        ]
        with self._connection:
            self._connection.executemany("insert or replace into descriptions values (?, ?, ?)", rows)


@contextmanager
def open_cache(path: Path, maker: str) -> Iterator[DescriptionCache]:
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(f"pragma user_version = {FORMAT_VERSION}")
            connection.execute(
                "create table if not exists descriptions (maker, digest, vectors, unique (maker, digest))"
            )
            yield DescriptionCache(connection, maker)
    except sqlite3.Error as error:
        raise LGNetError(f"Cannot use {path} ({error}). It only saves time, so you can delete it.") from None
