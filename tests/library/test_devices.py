"""Devices and containers that are not here, played by mocks; and the predictor inside other programs."""

import sys
from types import SimpleNamespace

import onnxruntime
import pytest
import torch

from lgnet import LGNetError, Predictor
from lgnet.base import threads
from lgnet.modeling import devices
from lgnet_trainer import loop
from lgnet_trainer.team import join_team
from support import REPOSITORY, run, shell

ONNX = REPOSITORY / "tests/formats/2/model.onnx"
without_a_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a working GPU")


@without_a_gpu
def test_auto_passes_over_a_gpu_that_torch_cannot_use(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert devices.choose_device().type == "cpu"
    assert "Not using cuda:0" in capsys.readouterr().err
    with pytest.raises(LGNetError, match="cannot use cuda"):
        devices.choose_device("cuda")


@without_a_gpu
def test_mps_is_never_chosen_unasked_and_gets_no_channels_last(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert devices.choose_device().type == "cpu"
    model = SimpleNamespace(to=lambda device, memory_format: memory_format)
    assert devices.place(model, torch.device("mps")) == torch.contiguous_format


def test_a_numbered_gpu_becomes_the_current_one(monkeypatch):
    current = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(devices, "_fault", lambda device: None, raising=False)
    with join_team("cuda:1"):
        assert current == [torch.device("cuda:1")]


def test_the_environment_chooses_the_device_for_dvc(workspace, monkeypatch):
    monkeypatch.setenv("LGNET_DEVICE", "cuda:9")
    assert "no device 'cuda:9'" in run(workspace, "lgnet-train", "stage1", fails=True).output


def test_a_full_gpu_gives_one_message(workspace, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(loop, "train_step", full)
    assert (
        "Lower the stage's `batch`" in run(workspace, "lgnet-train", "stage1", "--force", fails=True).output
    )


@without_a_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_never_falls_back_to_the_cpu_unnoticed(monkeypatch, capsys):
    with pytest.raises(LGNetError, match="pip uninstall -y onnxruntime onnxruntime-gpu"):
        Predictor(ONNX, "cuda")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(LGNetError, match="did not start"):
        Predictor(ONNX, "cuda")
    assert Predictor(ONNX).runtime.on_cpu
    assert "Using the CPU" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_cores_follow_a_containers_quota(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "CGROUP", tmp_path)
    monkeypatch.setattr(threads, "cpu_quota", threads.cpu_quota.__wrapped__)
    assert threads.cores() == cores


FORKED = """
import multiprocessing, sys, torch
from lgnet import Predictor
torch.set_num_threads(2)
predictors = [Predictor(name) for name in sys.argv[2:]]
def predict(image):
    return [[found.present for found in p.predict_batch([image] * 9)] for p in predictors]
expected = predict(sys.argv[1])
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(predict, [sys.argv[1]] * 2).get(30) == [expected] * 2)
"""
HOSTED = """
import sys, warnings, torch
from PIL import Image
from lgnet import Predictor
expected = Predictor(sys.argv[2]).predict(sys.argv[1])
torch.backends.cuda.matmul.fp32_precision = "tf32"
torch.backends.mkldnn.conv.fp32_precision = "bf16"
with torch.autocast("cpu", torch.bfloat16):
    assert Predictor(sys.argv[2]).predict(sys.argv[1]) == expected
assert torch.backends.cuda.matmul.fp32_precision == "tf32"
assert torch.backends.mkldnn.conv.fp32_precision == "bf16"
print(not any(rule[2] is Image.DecompressionBombWarning for rule in warnings.filters))
"""


@pytest.mark.parametrize("script", [FORKED, HOSTED], ids=["after a fork", "under other precision settings"])
def test_a_predictor_works_in_another_program(finished, script):
    output = shell(finished, sys.executable, "-c", script, "raw/00.png", "data/own/model.safetensors", ONNX)
    assert output.startswith("True")
