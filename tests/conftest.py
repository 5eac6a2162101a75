import os
import shutil
import sys
from pathlib import Path

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # DVC calls us by name

from support import REPOSITORY, make_workspace, run, run_stages, shell


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo after `dvc repro`, in a path with a space and without git. Read-only."""
    folder = tmp_path_factory.mktemp("demo") / "my workspace"
    run(folder.parent, "lgnet-pipeline", "init", folder)
    (folder / "first.log").write_text(shell(folder, "dvc", "repro"))
    return folder


@pytest.fixture(scope="session")
def demo_model(demo):
    return demo / "data/demo/model.safetensors"


@pytest.fixture(scope="session")
def demo_images(demo):
    """The test split's files."""
    return sorted((demo / "data/demo/drawn").iterdir())[-240:]


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small own dataset after every stage. Read-only."""
    folder = make_workspace(tmp_path_factory.mktemp("finished"))
    run_stages(folder)
    return folder


@pytest.fixture
def workspace(finished, tmp_path):
    """A copy of `finished` to change."""
    return Path(shutil.copytree(finished, tmp_path / "workspace"))


@pytest.fixture(scope="session")
def real_data():
    """Returns a file or folder of real data, from the folder that LGNET_TEST_DATA names, or skips."""

    def find(name):
        path = Path(os.environ.get("LGNET_TEST_DATA", REPOSITORY / "data" / "raw"), name)
        if not path.exists():
            pytest.skip(f"needs {name} in the folder that LGNET_TEST_DATA names")
        return path.resolve()

    return find
