import os
import shutil
import sys
from pathlib import Path

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # DVC calls us by name

from support import REPOSITORY, ground, make_workspace, run, run_stages, shell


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
def taught(tmp_path_factory, siglip):
    """A stage-1 model whose teacher knows the drawn pedestrians' parts by their colours."""
    import torch
    import torch.nn.functional as F

    from lgnet.config.anatomy import PARTS
    from lgnet_trainer import map_sources

    colours = {"hat": (215, 35, 35), "backpack": (30, 90, 220), "bag": (35, 175, 70), "boots": (170, 50, 190)}
    colours |= {"shirt": (95, 95, 95), "trousers": (50, 50, 80), "wall": (175, 175, 175)}
    palette = torch.tensor([colours.get(part, (999,) * 3) for part in PARTS])[..., None, None]

    def by_colour(cells, parts, canvas):
        pixels = F.avg_pool2d(canvas.permute(0, 3, 1, 2).float(), 8)[:, None]
        return (-(pixels - palette).norm(dim=2) / 10).softmax(1)

    folder = ground(
        make_workspace(tmp_path_factory.mktemp("taught"), count=200), siglip, "places: [[load, bag]]"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(map_sources, "part_maps", by_colour)
        run(folder, "lgnet-pipeline", "index")
        run(folder, "lgnet-train", "stage1", "--set=stage1.epochs=25", "--set=stage1.lr=3e-3")
    return folder / "data/own/stage1.safetensors"


@pytest.fixture(scope="session")
def real_data():
    """Returns a file or folder of real data, from the folder that LGNET_TEST_DATA names, or skips."""

    def find(name):
        path = Path(os.environ.get("LGNET_TEST_DATA", REPOSITORY / "data" / "raw"), name)
        if not path.exists():
            pytest.skip(f"needs {name} in the folder that LGNET_TEST_DATA names")
        return path.resolve()

    return find
