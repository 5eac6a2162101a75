import pytest

from lgnet.params import load_params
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
    files = {"params.yaml": "datasets: {own: {root: x}}", "dvc.yaml": "stages: {}", ".gitignore": "mine"}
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


@pytest.mark.parametrize(("place", "uses_git"), [(".", True), ("below", True), ("ignored/w", False)])
def test_init_within_git(tmp_path, place, uses_git):
    shell(tmp_path, "git", "init")
    (tmp_path / ".git/info/exclude").write_text("ignored/\n")
    run(tmp_path, "lgnet-pipeline", "init", place)
    assert ("no_scm" not in (tmp_path / place / ".dvc/config").read_text()) == uses_git
    assert "evaluate@demo" in shell(tmp_path / place, "dvc", "stage", "list")
