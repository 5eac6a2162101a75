"""Finds the files that annotations name, however the name was typed."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote, urlsplit

from lgnet.base.errors import ImageError
from lgnet.base.files import walk
from lgnet.base.filetypes import IMAGE_SUFFIXES
from lgnet.vision.crops import crop_name, split_name

# Label Studio puts a random part before or after the name of an upload.
_UPLOAD = re.compile(r"(?:.*/)?data/upload/(?:.*/)?(?:[0-9a-f]{8}-(.+)|(.+)_[A-Za-z0-9]{7}(\.\w+))")


def folded(name: str) -> str:
    """Windows and macOS ignore letter case, and macOS decomposes accents."""
    return unicodedata.normalize("NFC", name).casefold()


def children(folder: Path, *patterns: str) -> list[Path]:
    """What the glob patterns match in any letter case, in the patterns' order."""
    found = []
    for pattern in patterns:
        any_case = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in pattern)
        found += sorted(folder.glob(any_case))
    return found


def child(folder: Path, *patterns: str) -> Path | None:
    return next(iter(children(folder, *patterns)), None)


class ImageFolder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def resolve(self, name: str) -> str:
        """The file's path below the root, with forward slashes.

        A name may leave out leading folders, or be an absolute path from another machine. It may also lack
        its extension and its leading zeros, or be the name that Label Studio gave to an upload. A box stays.
        """
        frame, place = split_name(name)
        return crop_name(self._resolve(frame), place)

    def _resolve(self, name: str) -> str:
        if "/local-files/?d=" in name:
            name = "/" + unquote(name.partition("?d=")[2])
        elif re.match(r"(https?|s3|gs|azure-blob)://", name):  # nothing is fetched: the root has a copy
            name = unquote(urlsplit(name).path)
        path = os.path.normpath(name.replace("\\", "/")).replace(os.sep, "/")
        absolute = path.startswith(("/", "../")) or (":" in path and bool(PureWindowsPath(path).drive))
        if not absolute and os.path.isfile(os.path.join(self._root, path)):
            return path
        target = self._root / path
        if absolute and os.path.isfile(target):
            for root, file in ((self._root.absolute(), target), (self._root.resolve(), target.resolve())):
                if file.is_relative_to(root) and ".." not in file.parts:
                    return file.relative_to(root).as_posix()
        match = self._search(path, absolute)
        if match is None and (upload := _UPLOAD.fullmatch(unquote(path))):
            match = self._search(upload[1] or upload[2] + upload[3], False)
        if (
            absolute
            and os.path.isfile(target)
            and not (match and filecmp.cmp(target, self._root / match, False))
        ):
            raise ImageError("outside the root, where DVC would miss changes; use a root that holds it")
        if match is None:
            raise ImageError("no such file")
        return match

    def _search(self, path: str, absolute: bool) -> str | None:
        wanted = "/" + folded(path)
        name = wanted.rpartition("/")[2]
        files = (
            self._by_name.get(name) or self._by_stem.get(name) or self._by_number.get(name.lstrip("0"), [])
        )
        candidates = {file: ("/" + folded(file)).rpartition("/")[0] + "/" + name for file in files}
        # The longest file that the name ends with, or else the files that end with the name.
        tails = {file: len(key) for file, key in candidates.items() if wanted.endswith(key)}
        tails = {file: length for file, length in tails.items() if absolute or length == len(wanted)}
        found = [file for file, length in tails.items() if length == max(tails.values())]
        found = found or [file for file, key in candidates.items() if key.endswith(wanted)]
        if len(found) > 1:
            raise ImageError(f"could be {found[0]} or {found[1]}; give its whole path")
        return found[0] if found else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        files, top = defaultdict(list), os.path.join(self._root, "")
        for entry in walk(top):
            files[folded(entry.name)].append(entry.path[len(top) :].replace(os.sep, "/"))
        return files

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = defaultdict(list)
        for name, paths in self._by_name.items():
            stem, suffix = os.path.splitext(name)
            if suffix in IMAGE_SUFFIXES:
                files[stem] += paths
        return files

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        """A spreadsheet turns the name 0017 into the number 17."""
        files: dict[str, list[str]] = defaultdict(list)
        for stem, paths in self._by_stem.items():
            if stem.isdecimal():
                files[stem.lstrip("0")] += paths
        return files
