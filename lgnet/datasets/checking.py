"""Finds every bad row and image of a dataset in one pass."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from lgnet.base.console import printable, progress
from lgnet.base.errors import ImageError
from lgnet.base.threads import batched, cores, ordered_map
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.image_names import ImageFolder
from lgnet.datasets.twins import SKETCH_BYTES, sketch
from lgnet.store.index import UNKNOWN
from lgnet.store.seen import file_digest
from lgnet.vision.crops import cut, encode, split_name
from lgnet.vision.images import decode, read_bytes


class Images(NamedTuple):
    """The N sound images, sorted by name."""

    names: list[str]
    digests: np.ndarray  # (N,) uint64
    sketches: np.ndarray  # (N, SKETCH_BYTES) uint8


class Checker:
    def __init__(self, annotations: Annotations, root: Path) -> None:
        self._annotations = annotations
        self._root = root
        self.problems: dict[int, list[str]] = defaultdict(list)
        for row, cause in annotations.problems:
            self.problems[row].append(cause)

    def check_labels(self, rows: np.ndarray, columns: list[int]) -> None:
        for column in columns:
            values = self._annotations.labels[rows, column]
            for position in np.flatnonzero(~np.isin(values, (0, 1, UNKNOWN))):
                name = self._annotations.attributes[column]
                self.problems[rows[position]].append(f"'{name}' is {values[position]:g}, not 0 or 1")

    def find_files(self, rows: np.ndarray, columns: list[int]) -> dict[str, int]:
        """Each file's row, sorted by file so that the order of rows changes nothing later."""
        annotations, folder = self._annotations, ImageFolder(self._root)
        files: dict[str, int] = {}
        for row in rows.tolist():
            try:
                if not annotations.images[row]:
                    raise ImageError("no image is named")
                first = files.setdefault(folder.resolve(annotations.images[row]), row)
            except ImageError as error:
                self.problems[row].append(str(error))
                continue
            if first != row:
                same_split = (
                    annotations.splits is None or annotations.splits[row] == annotations.splits[first]
                )
                if (
                    same_split
                    and (annotations.labels[row, columns] == annotations.labels[first, columns]).all()
                ):
                    self.problems[row].append(f"duplicate of {annotations.origins[first]}")
                else:  # neither row can be trusted
                    for one, other in ((row, first), (first, row)):
                        self.problems[one].append(
                            f"duplicate of {annotations.origins[other]}, which disagrees"
                        )
        return dict(sorted(files.items()))

    def examine_images(self, files: dict[str, int], keep: Callable[[bytes], object], log: TextIO) -> Images:
        """Decodes every image, and hands those of sound rows to `keep`.

        `log` keeps the marks (digest and sketch) of images that decoded, so that a stopped run need not
        decode them again.
        """
        log.seek(0)
        whole = (bytes.fromhex(line) for line in log if len(line) == 2 * (8 + SKETCH_BYTES) + 1)
        checked = {mark[:8]: mark for mark in whole}
        log.write("\n")  # a kill may have cut the last line short

        def examine(names: list[str]) -> list[tuple[str, bytes, bytes | ImageError]]:
            """The names are those of one file."""
            try:
                data = read_bytes(self._root / split_name(names[0])[0])
                digest, pixels = file_digest(data), cache(partial(decode, data))
                return [
                    (name, *self._crop(name, files[name], digest, pixels()))
                    if split_name(name)[1]
                    else (name, data, checked.get(digest) or digest + sketch(pixels()))
                    for name in names
                ]
            except ImageError as error:
                return [(name, b"", error) for name in names]

        names, marks = [], bytearray()
        by_file = (list(own) for _, own in groupby(files, lambda name: split_name(name)[0]))
        batches = ordered_map(
            lambda batch: [*chain(*map(examine, batch))], batched(by_file, 16), min(cores(), 4), ahead=4
        )
        with progress("checking", len(files)) as bar:
            for batch in batches:
                for name, data, result in batch:
                    if isinstance(result, ImageError):
                        self.problems[files[name]].append(str(result))
                    elif files[name] not in self.problems:
                        if result[:8] not in checked:
                            log.write(f"{result.hex()}\n")
                        names.append(name)
                        marks += result
                        keep(data)
                bar.update(len(batch))
        table = np.frombuffer(marks, np.uint8).reshape(-1, 8 + SKETCH_BYTES)
        return Images(names, table[:, :8].copy().view("<u8").ravel(), table[:, 8:].copy())

    def _crop(
        self, name: str, row: int, digest: bytes, frame: np.ndarray
    ) -> tuple[bytes, bytes | ImageError]:
        """Its bytes, which lose nothing, and its mark, which does not depend on the encoder."""
        place, size = split_name(name)[1], frame.shape[1::-1]
        try:
            if (stated := self._annotations.frame_sizes.get(row, size)) != size:
                raise ImageError(
                    "the box was drawn on {} x {} pixels, but the image has {} x {}".format(*stated, *size)
                )
            pixels = np.ascontiguousarray(cut(frame, place))
        except ImageError as error:
            return b"", error
        return encode(pixels, ".png"), file_digest(digest + repr(place).encode()) + sketch(pixels)

    def report(self) -> list[str]:
        """One line per bad row."""
        origins, images = self._annotations.origins, self._annotations.images
        found = sorted(self.problems.items())
        return [printable(f"{origins[row]}: {images[row]}: {'; '.join(causes)}") for row, causes in found]
