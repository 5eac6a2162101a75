"""Finds the files that annotations name, however the name was typed."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PureWindowsPath

from lgnet.errors import ImageError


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

        A name may leave out leading folders, or be an absolute path from another machine.
        """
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
        candidates = {file: "/" + folded(file) for file in self._by_name.get(wanted.rpartition("/")[2], ())}
        # The longest file that the name ends with, or else the files that end with the name.
        tails = {file: len(key) for file, key in candidates.items() if wanted.endswith(key)}
        tails = {file: length for file, length in tails.items() if absolute or length == len(wanted)}
        found = [file for file, length in tails.items() if length == max(tails.values())]
        found = found or [file for file, key in candidates.items() if key.endswith(wanted)]
        if len(found) > 1:
            raise ImageError(f"could be {found[0]} or {found[1]}; give its folder")
        return found[0] if found else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for folder, _, names in os.walk(self._root):
            prefix = Path(folder).relative_to(self._root).as_posix()
            for name in names:
                files[folded(name)].append(name if prefix == "." else f"{prefix}/{name}")
        return files
