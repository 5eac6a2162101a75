"""The examples in docs/extending.md, applied to a copy of the source."""

import os
import re
import shutil
import sys

import pytest
import yaml

from lgnet.store.card import read_model_header
from support import ENVIRONMENT, REPOSITORY, shell


@pytest.fixture
def source(tmp_path):
    for name in ("lgnet", "pipeline", "trainer"):
        shutil.copytree(REPOSITORY / name, tmp_path / "source" / name)
    return tmp_path / "source"


def python(source, folder, *arguments):
    paths = os.pathsep.join(str(source / name) for name in ("", "pipeline", "trainer"))
    return shell(folder, sys.executable, *arguments, environment=ENVIRONMENT | {"PYTHONPATH": paths})


def replace(path, old, new):
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


def test_a_backbone_a_pooling_and_a_loss_are_a_file_and_a_line_each(source, workspace):
    page = (REPOSITORY / "docs/extending.md").read_text()
    blocks = re.findall(r"`([\w/]+\.py)`:\n\n```python\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == 6
    for name, code in blocks:
        if not (source / name).exists():
            (source / name).write_text(code)
        else:
            [line] = re.findall(rf"(?m)^{code.split()[0]} = .*\n", (source / name).read_text())
            replace(source / name, line, code)
    options = [f"--set={option}" for option in re.findall(r"--set (\S+?)[` ]", page)]
    python(source, workspace, "-m", "lgnet_trainer", "stage2", *options)
    settings = read_model_header(workspace / "data/own/model.safetensors").step.settings
    assert [settings[f"stage2.{key}"] for key in ("backbone", "pooling", "loss")] == [
        "patches",
        "strongest",
        "focal",
    ]
    assert "00.png" in python(
        source, workspace, "-m", "lgnet", "predict", "data/own/model.safetensors", "raw/00.png"
    )


COUNTING = """
from lgnet.store.hdf5 import write_artefact


def run(workspace):
    def build(job):
        with write_artefact(job.output, job.header) as writer:
            counts = job.inputs["proposals"].open().read("counts")
            writer.append(counts=counts * workspace.settings.count.times)

    workspace.run("count", build)
"""


def test_a_stage_is_a_module_its_settings_and_a_row(source, workspace):
    (source / "pipeline/lgnet_pipeline/stages/count.py").write_text(COUNTING)
    settings = source / "lgnet/config/settings.py"
    replace(
        settings,
        "class Settings:\n",
        'class Count:\n    times: int = setting(1, "A factor.")\n\n\n'
        "@dataclass(frozen=True)\nclass Settings:\n    count: Count = Count()\n",
    )
    row = '"count": Stage(PIPELINE, "Count.", ("proposals",), {"count": "count.h5"}, ("count",)),'
    replace(source / "lgnet/store/stages.py", '"evaluate": Stage(', f'{row}\n    "evaluate": Stage(')

    assert "wrote" in python(source, workspace, "-m", "lgnet_pipeline", "count", "--set=count.times=2")
    assert "up to date" in python(source, workspace, "-m", "lgnet_pipeline", "count", "--set=count.times=2")
    python(source, workspace, "-m", "lgnet_pipeline", "init", "new")
    stage = yaml.safe_load((workspace / "new/dvc.yaml").read_text())["stages"]["count"]["do"]
    assert (stage["deps"][1:], stage["outs"]) == (["data/${key}/proposals.h5"], ["data/${key}/count.h5"])
    assert yaml.safe_load((workspace / "new/params.yaml").read_text())["count"] == {"times": None}
