"""The files that users name with `--output`. One is replaced only by a result of its own kind."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lgnet.base.errors import LGNetError
from lgnet.base.files import atomic


def check_output(path: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    """Refuses a file with other content, such as labels, an image or a model."""
    if path.is_file() and path.stat().st_size and not is_kind(path):
        raise LGNetError(
            f"{path} exists and is not {kind}, so it was kept. Choose another --output, or delete it first."
        )


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Like `atomic`, but a pipe stays a pipe, a link stays a link, and a private file stays private."""
    if path.exists() and not path.is_file():
        yield path
        return
    target = Path(os.path.realpath(path)) if path.is_symlink() else path
    shared = target.exists() and target.stat().st_nlink > 1
    with atomic(target, shutil.copyfile if shared else os.replace) as temporary:
        if target.exists():
            temporary.chmod(target.stat().st_mode | 0o600)
        yield temporary
