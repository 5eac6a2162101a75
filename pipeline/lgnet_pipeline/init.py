"""Makes a folder a workspace: params.yaml, dvc.yaml, git and DVC."""

import json
import logging
import re
import shlex
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from dvc.scm import SCM, Git, SCMError

import lgnet
from lgnet.base.console import note
from lgnet.base.errors import LGNetError
from lgnet.base.files import git_ignore, write_text
from lgnet.config.params import check_name, read_params
from lgnet.config.settings import Dataset
from lgnet.datasets.readers import FORMATS, locate
from lgnet_pipeline.starter_files import dataset_entry, dvc_yaml, is_released_dvc_yaml, params_yaml
from lgnet_pipeline.starting_model import start_from

_IGNORED = ("/data/", "/reports/**/*.html", "/reports/**/*.png")  # all of these hold images


def init_workspace(
    directory: Path, dataset: str | None, root: Path | None, preset: str | None, model: Path | None = None
) -> None:
    directory = directory.expanduser().resolve()
    name = check_name(dataset or ("own" if root else "demo"), "dataset")
    if name == "demo" and root:
        raise LGNetError("The demo is drawn in code and takes no --root. Give your dataset another name.")
    place, lacking = None if name == "demo" else Path("data", "raw", name), None
    if root:
        root = root.expanduser().resolve()
        lacking = _check_root(name, root, directory)
        place = root.relative_to(directory) if root.is_relative_to(directory) else root

    params, start = directory / "params.yaml", start_from(model, name, preset) if model else {}
    if params.exists():
        _refuse_silent_mismatch(params, dataset_entry(name, place), dataset, root, preset)
        _refuse_other_start(params, start)
    else:
        write_text(params, params_yaml(name, place, preset, start))
    _write_dvc_yaml(directory / "dvc.yaml")
    git_ignore(directory, [*_IGNORED, *_roots_within(directory)])
    _set_up_dvc(directory)

    if place and not (directory / place).exists():
        (directory / place).mkdir(parents=True)
        lacking = f"Put the dataset in {directory / place}, or change its root in params.yaml."
    step = f"cd {shlex.quote(str(directory))} && dvc repro"
    note(
        f"Wrote the workspace. {lacking}\nThen: {step}"
        if lacking
        else f"The workspace is ready. Next: {step}"
    )


def _check_root(name: str, root: Path, directory: Path) -> str | None:
    """What still keeps the dataset from being read, where params.yaml may yet put that right."""
    lacking = None
    try:
        locate(name, root, Dataset())
    except LGNetError as error:
        if not root.is_dir() or (name in FORMATS and "several label files" not in str(error)):
            raise
        lacking = str(error)
    if directory.is_relative_to(root):
        raise LGNetError(f"The workspace cannot lie within the dataset's root, {root}. Choose another.")
    return lacking


def _refuse_silent_mismatch(
    path: Path, wanted: str, dataset: str | None, root: Path | None, preset: str | None
) -> None:
    """An existing params.yaml is kept, so it must already say what the options ask for."""
    present, roots = read_params(path), _roots(path)
    name = dataset or "own"
    if (dataset and name not in present["datasets"]) or (root and roots.get(name) != root):
        raise LGNetError(
            f"{path} exists and was kept. To use this dataset, list it under 'datasets':\n{wanted}"
        )
    if preset and present.get("preset") != preset:
        raise LGNetError(f"{path} exists and was kept. To use this preset, set 'preset: {preset}' there.")


def _refuse_other_start(path: Path, start: dict[str, Any]) -> None:
    if start and (read_params(path).get("stage1") or {}).get("weights") != start["stage1.weights"]:
        lines = "".join(f"\n  {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in start.items())
        raise LGNetError(f"{path} exists and was kept. To start from this model, set these there:{lines}")


def _roots(params: Path) -> dict[str, Path]:
    return {
        name: (params.parent / Path(str(entry["root"])).expanduser()).resolve()
        for name, entry in read_params(params)["datasets"].items()
        if isinstance(entry, dict) and entry.get("root")
    }


def _roots_within(directory: Path) -> list[str]:
    """Patterns for the datasets that git would otherwise take along."""
    roots = (root for root in _roots(directory / "params.yaml").values() if directory in root.parents)
    places = [root.relative_to(directory) for root in roots if root.is_dir()]
    return ["/" + re.sub(r"([\[*?])", r"\\\1", p.as_posix()) + "/" for p in places if p.parts[0] != "data"]


def _write_dvc_yaml(path: Path) -> None:
    if is_released_dvc_yaml(path):
        note(f"Upgraded {path}.")
    elif path.exists():
        if path.read_text(encoding="utf-8", errors="replace") != dvc_yaml():
            note(
                f"Kept {path}, which differs from LG-Net's. To get LG-Net's, move it away and run this again."
            )
        return
    write_text(path, dvc_yaml())


def _set_up_dvc(directory: Path) -> None:
    """`dvc exp` needs git and a first commit, so a folder outside any repository gets both."""
    try:
        with SCM(str(directory)) as git:
            top = None if git.is_ignored(str(directory / "dvc.lock")) else Path(git.root_dir).resolve()
    except SCMError:
        top = None
    new_repository = top is None and not (directory / ".git").exists()
    if new_repository:
        Git.init(str(directory)).close()
    new = not (directory / ".dvc" / "config").exists()
    if new:
        logging.getLogger("dvc").setLevel(logging.WARNING)  # it would ask for the commit that we make
        Repo.init(str(directory), subdir=top not in (None, directory)).close()
    with Repo(str(directory)) as repo:
        with repo.config.edit() as config:
            config["core"].pop("no_scm", None)
            if new:
                config["core"] |= {"analytics": False, "check_update": False}
        if "remote://algorithms" in (directory / "dvc.yaml").read_text(encoding="utf-8", errors="replace"):
            # An edited dvc.yaml from 0.2 finds the package this way. The local level stays out of git.
            with repo.config.edit("local") as config:
                config["remote"]["algorithms"] = {"url": str(Path(lgnet.__file__).parent / "algorithms")}
    git_ignore(directory / ".dvc", ["/config.local", "/tmp", "/cache"])  # the cache holds the images too
    if new_repository:
        with SCM(str(directory)) as git:
            names = ("params.yaml", "dvc.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore")
            git.add([str(directory / name) for name in names if (directory / name).exists()])
            try:
                git.commit("Set up an LG-Net workspace", no_verify=True)
            except SCMError as error:
                note(f"Could not commit ({error}). `dvc exp` needs a first `git commit`.")
