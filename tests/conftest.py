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
def siglip(tmp_path_factory):
    """The weights file of a tiny, untrained SigLIP, with the files that belong beside it."""
    import tokenizers
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("siglip")
    sizes = {"hidden_size": 128, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.SiglipConfig(text_config=sizes | {"vocab_size": 256}, vision_config=sizes)
    torch.manual_seed(0)
    transformers.SiglipModel(config).save_pretrained(folder)
    letters = {chr(number): number for number in range(256)}
    tokenizers.Tokenizer(tokenizers.models.BPE(letters, [])).save(str(folder / "tokenizer.json"))
    return folder / "model.safetensors"


@pytest.fixture(scope="session")
def real_data():
    """Returns a file or folder of real data, from the folder that LGNET_TEST_DATA names, or skips."""

    def find(name):
        path = Path(os.environ.get("LGNET_TEST_DATA", REPOSITORY / "data" / "raw"), name)
        if not path.exists():
            pytest.skip(f"needs {name} in the folder that LGNET_TEST_DATA names")
        return path.resolve()

    return find
