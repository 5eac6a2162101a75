import re

import pytest

from lgnet.config.params import load_params
from support import REPOSITORY, make_workspace, run, shell


def test_init_ships_the_repositorys_files(tmp_path):
    run(tmp_path, "lgnet-pipeline", "init", ".")
    for name in ("dvc.yaml", "params.yaml"):
        assert (tmp_path / name).read_text() == (REPOSITORY / name).read_text()
    config = (tmp_path / ".dvc/config").read_text().lower()
    assert "analytics = false" in config
    assert "check_update = false" in config


@pytest.mark.parametrize("name", ["mine", "2024", "null", "данные"])
def test_init_lists_one_dataset_with_its_resolved_root(tmp_path, name):
    source = make_workspace(tmp_path / 'a: #b "c"', count=4)
    run(source, "lgnet-pipeline", "init", "../w", "--dataset", name, "--root=raw", "--preset=accurate")
    params = load_params(tmp_path / "w/params.yaml")
    assert (params.dataset, params.root, params.settings.preset) == (name, source / "raw", "accurate")


def test_init_never_overwrites(tmp_path):
    files = {"params.yaml": "datasets: {own: {root: x}}", "dvc.yaml": "stages: {}"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert "differs from" in run(tmp_path, "lgnet-pipeline", "init", ".").output
    assert (
        '  rap:\n    root: "data/raw/rap"'
        in run(tmp_path, "lgnet-pipeline", "init", ".", "--dataset=rap", fails=True).output
    )
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_init_refuses_a_wrong_root_before_writing(tmp_path):
    assert (
        "annotation.mat"
        in run(tmp_path, "lgnet-pipeline", "init", "w", "--dataset=pa100k", "--root=.", fails=True).output
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("place", "own_git"), [(".", True), ("below", False), ("ignored/w", True)])
def test_init_within_git(tmp_path, place, own_git):
    shell(tmp_path, "git", "init")
    (tmp_path / ".git/info/exclude").write_text("ignored/\n")
    run(tmp_path, "lgnet-pipeline", "init", place)
    assert (tmp_path / place / ".git").exists() == own_git
    assert "no_scm" not in (tmp_path / place / ".dvc/config").read_text()
    assert "evaluate@demo" in shell(tmp_path / place, "dvc", "stage", "list")


def test_git_takes_no_images_whatever_the_gitignore_held(workspace):
    shell(workspace, "git", "init")
    (workspace / ".gitignore").write_text("# build metadata")
    run(workspace, "lgnet-pipeline", "init", ".")
    run(workspace, "lgnet-pipeline", "inspect", "--count=1")
    shell(workspace, "git", "add", "-A")
    tracked = shell(workspace, "git", "ls-files")
    assert "params.yaml" in tracked
    assert not re.findall(r"\S+\.(?:h5|png|html|safetensors)", tracked)
    assert (workspace / ".gitignore").read_text().startswith("# build metadata\n")


def test_init_is_ready_only_if_it_finds_the_labels(tmp_path):
    (tmp_path / "crops").mkdir()
    output = run(tmp_path, "lgnet-pipeline", "init", "w", "--root=crops", "--preset=demo").output
    assert ("holds no annotations" in output, "is ready" in output) == (True, False)
    (tmp_path / "crops/May.xlsx").touch()
    output = run(tmp_path, "lgnet-pipeline", "init", "w", "--root=crops").output
    assert ("holds no annotations" in output, "is ready" in output) == (False, True)


def test_a_dvc_yaml_with_windows_line_ends_is_ours(tmp_path):
    (tmp_path / "dvc.yaml").write_text((REPOSITORY / "dvc.yaml").read_text(), newline="\r\n")
    assert "differs" not in run(tmp_path, "lgnet-pipeline", "init", ".").output
