"""Files that appear whole or not at all, their hashes, and the files below a folder."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lgnet.base.errors import LGNetError


@contextmanager
def atomic(path: Path, replace: Callable[[Path, Path], object] = os.replace) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block succeeds."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()  # fails before the work does, if the folder is not writable
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        replace(temporary, path)
    except OSError as error:
        raise LGNetError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def copy(source: Path, target: Path) -> None:
    with atomic(target) as temporary:
        shutil.copyfile(source, temporary)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json_text(value))


def json_text(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def git_ignore(folder: Path, patterns: Iterable[str]) -> None:
    """Adds the patterns that the folder's .gitignore lacks."""
    path = folder / ".gitignore"
    present = path.read_bytes().splitlines() if path.exists() else []
    if missing := [line for line in map(os.fsencode, patterns) if line not in present]:
        with path.open("ab") as file:
            file.write(b"\n".join([b"", *missing, b""] if present else [*missing, b""]))


def walk(top: str, skipped: Iterable[Path] = ()) -> Iterator[os.DirEntry[str]]:
    """The files at any depth, sorted, without hidden ones. Links are followed, but to each folder once."""
    visited = {os.path.realpath(folder) for folder in skipped} - {os.path.realpath(top)}
    plain, linked = [top], list[str]()
    while plain or linked:
        folder = plain.pop() if plain else linked.pop(0)  # so that a folder goes by its own name
        real = os.path.realpath(folder)
        if real in visited or os.path.basename(folder) == "lost+found":  # which only root may read
            continue
        visited.add(real)
        entries = sorted((e for e in os.scandir(folder) if not e.name.startswith(".")), key=lambda e: e.name)
        yield from (entry for entry in entries if not entry.is_dir())
        below = [entry for entry in entries if entry.is_dir()]
        plain += [entry.path for entry in reversed(below) if not entry.is_symlink()]
        linked += [entry.path for entry in below if entry.is_symlink()]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_values(*values: Any) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]
