"""Makes a DVC workspace from the dvc.yaml and params.yaml that ship with the package."""

import json
import re
import shlex
from pathlib import Path

from dvc.repo import Repo
from dvc.scm import SCM, SCMError

import lgnet
from lgnet.console import note
from lgnet.errors import LGNetError
from lgnet.files import write_text
from lgnet.params import check_name, read_params
from lgnet.settings import Dataset
from lgnet_pipeline.readers import FORMATS, locate

_IGNORED = "/data/\n/reports/**/*.html\n/reports/**/*.png\n"  # all of these hold images


def init_workspace(directory: Path, dataset: str | None, root: Path | None, preset: str | None) -> None:
    directory = directory.expanduser().resolve()
    name = check_name(dataset or ("own" if root else "demo"), "dataset")
    params = _shipped("params.yaml")
    if name == "demo" and root:
        raise LGNetError("The demo is drawn in code and takes no --root. Give your dataset another name.")
    if name != "demo":
        if root:
            root = root.expanduser().resolve()
            try:
                locate(name, root, Dataset())
            except LGNetError as error:
                if name in FORMATS or not root.is_dir():
                    raise
                note(str(error))  # an own table may have any name, which only params.yaml can give
            if directory.is_relative_to(root):
                raise LGNetError(
                    f"The workspace cannot lie within the dataset's root, {root}. Choose another."
                )
        inside = root and root.is_relative_to(directory)
        place = (root.relative_to(directory) if root and inside else root) or Path("data", "raw", name)
        # JSON strings are valid YAML. A quoted name stays text even if it reads like a number.
        key = (
            name if re.fullmatch(r"[a-z]\w+", name) and name not in ("true", "false", "null") else f'"{name}"'
        )
        entry = f"  {key}:\n    root: {json.dumps(place.as_posix(), ensure_ascii=False)}\n"
        params = re.sub(r"(?m)^  demo:\n.*\n", lambda _: entry, params)
    if preset:
        params = params.replace("\npreset: ", f"\npreset: {preset} ")
    _refuse_silent_mismatch(directory / "params.yaml", params, dataset, root, preset)

    for file, text in (("params.yaml", params), ("dvc.yaml", _shipped("dvc.yaml")), (".gitignore", _IGNORED)):
        path = directory / file
        if not path.exists():
            write_text(path, text)
        elif file == "dvc.yaml" and path.read_bytes() != text.encode():
            note(
                f"Kept {path}, which differs from LG-Net's. To get LG-Net's, move it away and run this again."
            )
        elif file == ".gitignore" and b"data" not in path.read_bytes():
            note(f"Kept {path}. Add /data/ and /reports/ to it: they hold images.")
    _set_up_dvc(directory)

    if name != "demo" and not root and not (directory / place).exists():
        (directory / place).mkdir(parents=True)
        note(f"Put the dataset in {directory / place}, or change its root in params.yaml.")
    note(f"The workspace is ready. Next: cd {shlex.quote(str(directory))} && dvc repro")


def _shipped(name: str) -> str:
    here = Path(__file__).parent
    # A wheel holds the files in the package; a checkout has them at its top.
    folder = here / "workspace" if (here / "workspace").is_dir() else here.parents[1]
    return (folder / name).read_text(encoding="utf-8")


def _refuse_silent_mismatch(
    path: Path, wanted: str, dataset: str | None, root: Path | None, preset: str | None
) -> None:
    """An existing params.yaml is kept, so it must already say what the options ask for."""
    if not path.exists():
        return
    present = read_params(path)
    entry = present["datasets"].get(dataset or "own")
    listed_root = path.parent / str(entry.get("root")) if isinstance(entry, dict) else None
    if (dataset and listed_root is None) or (root and (not listed_root or listed_root.resolve() != root)):
        lines = wanted.partition("\ndatasets:\n")[2].partition("\n\n")[0]
        raise LGNetError(
            f"{path} exists and was kept. To use this dataset, list it under 'datasets':\n{lines}"
        )
    if preset and present.get("preset") != preset:
        raise LGNetError(f"{path} exists and was kept. To use this preset, set 'preset: {preset}' there.")


def _set_up_dvc(directory: Path) -> None:
    new = not (directory / ".dvc" / "config").exists()
    if new:
        try:
            with SCM(str(directory)) as git:
                tracked = not git.is_ignored(str(directory / "dvc.lock"))
                below_top = Path(git.root_dir).resolve() != directory
        except SCMError:
            tracked = below_top = False
        Repo.init(str(directory), no_scm=not tracked, subdir=tracked and below_top).close()
    with Repo(str(directory)) as repo:
        if new:
            with repo.config.edit() as config:
                config["core"] |= {"analytics": False, "check_update": False}
        # The local level is not shared through git, as befits a path into this environment.
        with repo.config.edit("local") as config:
            config["remote"]["algorithms"] = {"url": str(Path(lgnet.__file__).parent / "algorithms")}
