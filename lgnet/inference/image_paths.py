"""Expands the files, folders and globs of a command line, and predicts on them."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator

from lgnet.base.console import note, printable, progress
from lgnet.base.errors import ImageError, LGNetError
from lgnet.base.files import walk
from lgnet.base.filetypes import IMAGE_SUFFIXES
from lgnet.inference.detecting import Detect
from lgnet.inference.predictor import Predictor
from lgnet.inference.results import Prediction
from lgnet.vision.crops import crop_name, within


def expand(inputs: Iterable[str]) -> list[str]:
    """Folders give their images at any depth, sorted. A name that matches nothing stays, to be reported."""
    paths: list[str] = []
    left_out: Counter[str] = Counter()
    for name in inputs:
        matches = [] if os.path.exists(name) else sorted(glob.glob(os.path.expanduser(name), recursive=True))
        if not matches and not os.path.isdir(name):
            paths.append(name)
            continue
        files: dict[str, None] = {}
        for match in matches or [name]:
            files |= dict.fromkeys([entry.path for entry in walk(match)] if os.path.isdir(match) else [match])
        suffixes = {path: os.path.splitext(path)[1].lower() for path in files}
        paths += [path for path, suffix in suffixes.items() if suffix in IMAGE_SUFFIXES] or [name]
        left_out.update(suffix for suffix in suffixes.values() if suffix not in IMAGE_SUFFIXES)
    if left_out:
        kinds = ", ".join(
            f"{count:,} {suffix or 'without an ending'}" for suffix, count in left_out.most_common(8)
        )
        note(
            printable(
                f"Left out {left_out.total():,} files that are in no image format that we read: {kinds}."
            )
        )
    return paths


def names_files(word: str) -> bool:
    return os.path.exists(word) or any(character in word for character in "*/\\")


class Predictions:
    """Iterates over (path, prediction). Unreadable images are reported as they come; `finish` then fails.

    With `detect`, the images are frames, and each person in one has a name with the place in it.
    """

    def __init__(
        self, predictor: Predictor, paths: list[str], quiet: bool = False, detect: Detect | None = None
    ) -> None:
        self._predictor, self._detect = predictor, detect
        self._paths = paths
        self._quiet = quiet or len(self._paths) < 20
        self._failures = 0
        if unlearnt := predictor.card.unlearnt:
            note(
                printable(
                    f"Never present, as training had no positives or no negatives: {', '.join(unlearnt)}"
                )
            )

    def __iter__(self) -> Iterator[tuple[str, Prediction]]:
        results: Iterable[Prediction | ImageError | list[tuple[str, Prediction]]] = (
            map(self._people, self._paths)
            if self._detect
            else self._predictor.stream(self._paths, errors="yield")
        )
        with progress("predict", len(self._paths), hidden=self._quiet) as bar:
            for path, result in zip(self._paths, results, strict=True):
                bar.update()
                if isinstance(result, ImageError):
                    self._failures += 1
                    note(
                        printable(f"{path}: a folder without images" if os.path.isdir(path) else str(result))
                    )
                elif isinstance(result, list):
                    yield from result
                else:
                    yield path, result
        if self._failures == len(self._paths):
            self.finish()  # before an empty result replaces an output file

    def _people(self, path: str) -> list[tuple[str, Prediction]] | ImageError:
        assert self._detect
        try:
            pixels = self._predictor.pixels(path)
        except ImageError as error:
            return error
        places = [place for box in self._detect(pixels) if (place := within(box, pixels))]
        if not places:
            note(printable(f"{path}: nobody was detected"))
        found = self._predictor.predict_frame(pixels, places)
        return [(crop_name(path, place), own) for place, own in zip(places, found, strict=True)]

    def finish(self) -> None:
        if self._failures:
            raise LGNetError(f"{self._failures:,} of {len(self._paths):,} inputs could not be read.")
