"""Expands the files, folders and globs of a command line, and predicts on them."""

import glob
import os
from collections.abc import Iterable, Iterator

from lgnet.console import note, printable, progress
from lgnet.errors import ImageError, LGNetError
from lgnet.images import SUFFIXES
from lgnet.predictor import Prediction, Predictor


def expand(inputs: Iterable[str]) -> list[str]:
    """Folders give their images at any depth, sorted. A name that matches nothing stays, to be reported."""
    paths: list[str] = []
    for name in inputs:
        matches = [] if os.path.exists(name) else sorted(glob.glob(os.path.expanduser(name), recursive=True))
        found: list[str] = []
        for match in matches or [name]:
            if os.path.isdir(match):
                found += _images_in(match)
            elif not matches or _is_image(match):
                found.append(match)
        paths += dict.fromkeys(found or [name])
    return paths


def names_files(word: str) -> bool:
    return os.path.exists(word) or any(character in word for character in "*/\\")


def _images_in(top: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for folder, below, names in os.walk(top, onerror=fail):
        below[:] = sorted(name for name in below if not name.startswith("."))
        yield from (os.path.join(folder, name) for name in sorted(names) if _is_image(name))


def _is_image(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in SUFFIXES and not os.path.basename(path).startswith(".")


class Predictions:
    """Iterates over (path, prediction). Unreadable images are reported as they come; `finish` then fails."""

    def __init__(self, predictor: Predictor, inputs: Iterable[str], quiet: bool = False) -> None:
        self._predictor = predictor
        self._paths = expand(inputs)
        self._quiet = quiet or len(self._paths) < 20
        self._failures = 0

    def __iter__(self) -> Iterator[tuple[str, Prediction]]:
        results = self._predictor.stream(self._paths, errors="yield")
        with progress("predict", len(self._paths), hidden=self._quiet) as bar:
            for path, result in zip(self._paths, results, strict=True):
                bar.update()
                if isinstance(result, ImageError):
                    self._failures += 1
                    note(
                        printable(f"{path}: a folder without images" if os.path.isdir(path) else str(result))
                    )
                else:
                    yield path, result
        if self._failures == len(self._paths):
            self.finish()  # before an empty result replaces an output file

    def finish(self) -> None:
        if self._failures:
            raise LGNetError(f"{self._failures:,} of {len(self._paths):,} inputs could not be read.")
