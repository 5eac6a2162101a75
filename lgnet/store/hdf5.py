"""HDF5 artefacts: checksummed arrays with one row per image, and a header."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.files import atomic
from lgnet.store.provenance import FORMAT_VERSION, Header

# A random row costs one chunk, so chunks are small and uncompressed.
_CHUNK_BYTES = 8192


class _Sink(io.FileIO):
    """Holds back a failed write, such as on a full disk. HDF5 crashes the process once it has seen one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)

    def check(self) -> None:
        if self.error:
            raise self.error


class Writer:
    def __init__(self, file: h5py.File, sink: _Sink) -> None:
        self._file, self._sink = file, sink
        self._hashes: dict[str, Any] = {}
        self.details: dict[str, Any] = {}

    def append(self, **arrays: np.ndarray) -> None:
        """Adds rows to each named array."""
        for name, rows in arrays.items():
            rows = np.ascontiguousarray(rows)
            shape = rows.shape[1:]
            if name not in self._hashes:
                chunk = max(1, _CHUNK_BYTES // (rows.itemsize * int(np.prod(shape))))
                self._file.create_dataset(
                    name,
                    (0, *shape),
                    rows.dtype,
                    maxshape=(None, *shape),
                    chunks=(chunk, *shape),
                    fletcher32=True,
                )
                self._hashes[name] = hashlib.sha256()
            stored = self._file[name]
            start = len(stored)
            stored.resize(start + len(rows), axis=0)
            stored[start:] = rows
            self._hashes[name].update(rows.data)
            self._sink.check()

    def seal(self, header: Header) -> None:
        hashes = {name: digest.hexdigest() for name, digest in self._hashes.items()}
        header = replace(header, details=header.details | self.details).sealed(hashes)
        self.append(header=np.frombuffer(header.dumps().encode(), np.uint8))
        self._file.attrs["format_version"] = FORMAT_VERSION


@contextmanager
def write_artefact(path: Path, header: Header) -> Iterator[Writer]:
    with atomic(path) as temporary, _Sink(temporary, "w+") as sink:
        # The 1.10 format checksums HDF5's own metadata too.
        with h5py.File(sink, "w", libver=("v110", "v110")) as file:
            writer = Writer(file, sink)
            yield writer
            writer.seal(header)
        sink.check()


class Artefact:
    """Reads a file that never changes. Each process opens its own handle, so instances can be pickled."""

    def __init__(self, path: Path, remedy: str = "") -> None:
        self.path = path
        self._remedy = remedy
        self._pid = 0
        self._arrays: dict[str, h5py.Dataset] = {}
        self.header = Header.loads(self.read("header").tobytes(), path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pid": 0, "_arrays": {}}

    def __len__(self) -> int:
        return self.header.details["rows"]

    def __contains__(self, name: str) -> bool:
        self.read("header", 0)  # opens the file in this process
        return name in self._arrays

    def read(self, name: str, where: Any = ()) -> np.ndarray:
        """`array[where]`, or the whole array."""
        try:
            if self._pid != os.getpid():
                self._arrays = dict(h5py.File(self.path, "r", locking=False).items())
                self._pid = os.getpid()
            return self._arrays[name][where]
        except (OSError, KeyError, RuntimeError, TypeError) as error:
            raise LGNetError(
                f"{self.path} is damaged or not ours ({error}). {self._remedy}".strip()
            ) from None

    def take(self, name: str, rows: np.ndarray) -> np.ndarray:
        """The given rows in the given order. h5py's own fancy indexing is slow and wants them sorted."""
        return np.stack([self.read(name, int(row)) for row in rows])


class ImagePacker:
    """Writes encoded images to images.h5, several megabytes at a time."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._buffer, self._lengths = writer, bytearray(), list[int]()

    def add(self, data: bytes) -> None:
        self._lengths.append(len(data))
        self._buffer += data
        if len(self._buffer) > 2**23:
            self._flush()

    def finish(self) -> None:
        self._flush()
        self._writer.append(lengths=np.array(self._lengths, np.int64))
        self._writer.details["rows"] = len(self._lengths)

    def _flush(self) -> None:
        self._writer.append(bytes=np.frombuffer(self._buffer, np.uint8))
        self._buffer = bytearray()


class ImageStore:
    """The encoded images in images.h5."""

    def __init__(self, artefact: Artefact) -> None:
        self._artefact = artefact
        self.lengths = artefact.read("lengths")
        self._offsets = np.concatenate([[0], np.cumsum(self.lengths)])

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> bytes:
        return self._artefact.read("bytes", slice(*self._offsets[row : row + 2].tolist())).tobytes()


class Joined:
    """Two stores of images as one."""

    def __init__(self, first: "ImageStore | Joined", second: ImageStore) -> None:
        self._first, self._second = first, second

    def __len__(self) -> int:
        return len(self._first) + len(self._second)

    def __getitem__(self, row: int) -> bytes:
        return self._first[row] if row < len(self._first) else self._second[row - len(self._first)]
