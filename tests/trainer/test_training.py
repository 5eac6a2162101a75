import json
import signal
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import safetensors.torch
import torch

from lgnet import Predictor
from lgnet.config.params import load_params
from lgnet.config.settings import Stage2, Training
from lgnet.modeling import global_branch, local_branch
from lgnet.modeling.model_file import load_model
from lgnet.store.card import read_model_header
from lgnet.store.workspace import Workspace
from lgnet_trainer import loop, steps, task
from lgnet_trainer.batches import Batches
from lgnet_trainer.report import published
from lgnet_trainer.team import Team
from support import ENVIRONMENT, ground, make_workspace, python_command, run, run_stages, shell

MODEL, STAGE1 = "data/own/model.safetensors", "data/own/stage1.safetensors"


def test_stage2_never_runs_or_changes_the_global_branch(workspace, monkeypatch):
    for name in ("forward", "locate"):
        monkeypatch.delattr(global_branch.GlobalBranch, name)
    for name in (
        "lgnet.modeling.guidance.iou",
        "lgnet.modeling.guidance.intersection",
        "cv2.ximgproc.createEdgeBoxes",
    ):
        monkeypatch.delattr(name)
    (workspace / "data/own/cams.h5").unlink()
    run(workspace, "lgnet-train", "stage2", "--set=stage2.loss=sum")
    before, after = (safetensors.torch.load_file(workspace / name) for name in (STAGE1, MODEL))
    keys = [key for key in before if key.startswith("global_branch.")]
    assert any("running_var" in key for key in keys)
    assert all(torch.equal(before[key], after[key]) for key in keys)


def test_the_trainer_and_cams_run_without_dask_dvc_and_contrib(workspace):
    blocked = "dask distributed dvc pydantic scipy pandas matplotlib openpyxl onnxruntime"
    stages = [
        ("lgnet_trainer", "stage1"),
        ("lgnet_pipeline", "cams"),
        ("lgnet_trainer", "stage2"),
        ("lgnet_trainer", "evaluate"),
    ]
    script = (
        "import sys, importlib, cv2; del cv2.ximgproc\n"
        f"sys.modules.update(dict.fromkeys({blocked.split()}))\n"
        f"for package, stage in {stages}:\n"
        "    importlib.import_module(package + '.cli').main([stage, '--force'], standalone_mode=False)"
    )
    assert shell(workspace, sys.executable, "-c", script).count(": wrote") == 4


def test_the_seed_decides_the_result(workspace, finished):
    run(workspace, "lgnet-train", "stage1", "--force")
    assert (workspace / STAGE1).read_bytes() == (finished / STAGE1).read_bytes()
    run(workspace, "lgnet-train", "stage1", "--set=seed=1")
    ours, theirs = (
        load_model(folder / STAGE1).global_branch.linear.weight for folder in (workspace, finished)
    )
    assert not torch.allclose(ours, theirs)


def test_the_best_epoch_is_the_one_saved(workspace, monkeypatch):
    real, epochs = task.predict_logits, []

    def best_in_the_second_epoch(branch, data, rows, team):
        epochs.append(branch.linear.weight.detach().clone())
        return real(branch, data, rows, team) * 0 + torch.from_numpy(data.index.labels[rows]) * (
            len(epochs) == 2
        )

    monkeypatch.setattr(task, "predict_logits", best_in_the_second_epoch)
    run(workspace, "lgnet-train", "stage1", "--set=stage1.epochs=3")
    assert torch.equal(load_model(workspace / STAGE1).global_branch.linear.weight, epochs[1])


@pytest.mark.parametrize(("stage", "sent"), [("stage1", signal.SIGKILL), ("stage2", signal.SIGINT)])
def test_a_killed_run_resumes_to_the_same_bytes(workspace, monkeypatch, stage, sent):
    monkeypatch.setattr(loop, "CHECK_STEPS", 2)
    options = [
        stage,
        *(f"--set={stage}.{option}" for option in ("epochs=3", "ema=0.3", "dropout=0.3", "erase=0.5")),
    ]
    output = workspace / (STAGE1 if stage == "stage1" else MODEL)
    run(workspace, "lgnet-train", *options)
    expected = output.read_bytes()
    output.unlink()
    setup = (
        "import itertools, os; from lgnet_trainer import loop\n"
        "loop.CHECK_STEPS, loop.SAVE_SECONDS, real, steps = 2, 0, loop.train_step, itertools.count()\n"
        f"loop.train_step = lambda *a: os.kill(os.getpid(), {sent.value}) if next(steps) == 5 else real(*a)"
    )
    assert "Traceback" not in shell(workspace, *python_command(setup, "lgnet_trainer", *options), fails=True)
    assert not output.exists()
    assert "resuming at step 5 of 9" in run(workspace, "lgnet-train", *options).output
    assert output.read_bytes() == expected


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(workspace, finished, monkeypatch):
    real, losses = loop.train_step, iter([1, 1, 1, float("nan"), 1, 1])
    monkeypatch.setattr(loop, "train_step", lambda *arguments: real(*arguments) * next(losses))
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    assert "not finite" in run(workspace, "lgnet-train", "stage1", "--force", fails=True).output
    (checkpoint,) = workspace.glob("data/own/work/stage1/*/checkpoint.pt")
    assert torch.load(checkpoint, weights_only=True)["state"]["step"] == 3
    assert (workspace / STAGE1).read_bytes() == (finished / STAGE1).read_bytes()
    monkeypatch.undo()
    assert "resuming" not in run(workspace, "lgnet-train", "stage1", "--set=stage1.lr=1e-3").output


def test_two_processes_train_one_model_and_evaluate_exactly(workspace):
    def torchrun(stage):
        launch = [
            "torchrun",
            "--nproc-per-node=2",
            "--rdzv-backend=c10d",
            "--rdzv-endpoint=127.0.0.1:0",
            "--local-addr=127.0.0.1",
        ]
        environment = ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo"}
        shell(
            workspace,
            *launch,
            "-m",
            "--",
            "lgnet_trainer",
            stage,
            "--device=cpu",
            "--force",
            environment=environment,
        )

    def scores():
        return json.loads((workspace / "reports/own/metrics.json").read_text())["lgnet"]["test"]

    before = (workspace / MODEL).read_bytes()
    torchrun("stage2")
    assert (workspace / MODEL).read_bytes() != before
    torchrun("evaluate")
    together = scores()
    run(workspace, "lgnet-train", "evaluate")
    assert all(together[key] == pytest.approx(scores()[key]) for key in ("images", "mA", "f1", "mAP"))


def test_training_starts_from_a_model_with_other_attributes(tmp_path, demo_model):
    make_workspace(tmp_path, attributes=["new", "BOOTS", "a", "b", "c", "d"])
    options = [f"--set=stage1.{option}" for option in (f"weights={demo_model}", "lr=1e-8", "epochs=1")]
    run(tmp_path, "lgnet-pipeline", "index")
    assert "for 1 attributes" in run(tmp_path, "lgnet-train", "stage1", *options).output
    ours, theirs = (load_model(path).global_branch for path in (tmp_path / STAGE1, demo_model))
    assert torch.allclose(ours.linear.weight[1], theirs.linear.weight[5], atol=1e-5)
    assert torch.allclose(ours.backbone.layers[2][0].weight, theirs.backbone.layers[2][0].weight, atol=1e-5)
    assert read_model_header(tmp_path / STAGE1).step.settings["stage1.weights"].startswith("sha256:")


def test_the_paper_preset_runs_for_a_few_steps(tmp_path):
    make_workspace(tmp_path, count=8)
    (tmp_path / "params.yaml").write_text(
        "datasets: {own: {root: raw}}\npreset: paper\nproposals: {count: 4}\nevaluate: {resamples: 20}\n"
        "stage1: {weights: random, epochs: 1, batch: 2}\nstage2: {weights: random, epochs: 1, batch: 2}"
    )
    run_stages(tmp_path)
    predictor = Predictor(tmp_path / MODEL)
    assert predictor.run([predictor.prepare(tmp_path / "raw/00.png")])["maps"].shape == (
        1,
        len(predictor.attributes),
        14,
        14,
    )
    assert set(predictor.card.thresholds) == {0.5}


def test_training_on_validation_images_too(workspace):
    assert "64/64" in run(workspace, "lgnet-train", "stage1", "--set=stage1.train_on=train+val").output
    run_stages(workspace, start="cams", stop="affinity")
    assert "stage2.train_on" in run(workspace, "lgnet-train", "stage2", fails=True).output
    run_stages(workspace, "--set=stage2.train_on=train+val", start="stage2")
    assert set(Predictor(workspace / MODEL).card.thresholds) == {0.5}


def test_the_papers_row_is_printed_only_for_a_whole_benchmark(workspace, monkeypatch):
    assert "table 1" not in run(workspace, "lgnet-train", "evaluate").output
    monkeypatch.setitem(published._TABLE_1, ("own", 12, 9), (1.11, 2, 3, 4, 5))
    assert "the paper's table 1  1.11" in run(workspace, "lgnet-train", "evaluate").output


@pytest.mark.parametrize(("head", "pooling"), [("dense", "both"), ("dense", "attention"), ("roi", "both")])
def test_the_step_never_waits_for_the_device(head, pooling):
    """Meta tensors hold no values, so whatever reads one on the host raises."""
    settings = Stage2(backbone="tiny", size=(64, 32), head=head, pooling=pooling, loss="parts")
    branch = local_branch.LocalBranch(settings, 3).to("meta")
    shapes = {"canvas": (2, 64, 32, 3), "labels": (2, 3), "proposals": (2, 5, 4), "affinity": (2, 3, 5)}
    batch = {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}
    optimiser = torch.optim.SGD(branch.parameters())  # the fused kernels refuse meta tensors
    assert steps.train_step(
        branch, optimiser, batch, task.branch_task("stage2", settings, torch.empty(3, device="meta"))
    ).is_meta


@pytest.mark.parametrize("loss", ["own", "parts", "sum"])
def test_attention_finds_the_part_that_holds_the_answer(loss):
    """A blue patch lies anywhere, and only its shade tells the label. The guidance is flat."""
    torch.manual_seed(0)
    plain = {"dropout": 0, "shift": 0, "zoom": 0, "lighting": 0, "erase": 0, "lr": 1e-2, "head_lr": 10}
    settings = Stage2(backbone="tiny", size=(64, 32), stride=16, pooling="attention", loss=loss, **plain)
    branch = local_branch.LocalBranch(settings, 1)
    optimiser, whole = steps.make_optimiser(branch, settings), torch.tensor([[0, 0, 1, 1.0]])
    for _ in range(60):
        labels, rows = torch.randint(2, (16, 1)), torch.randint(4, (16,))
        canvas = torch.randint(256, (16, 4, 1, 1, 1)).expand(-1, -1, 16, 32, 3).clone()
        canvas[range(16), rows] = (torch.tensor([0, 0, 255]) + labels * torch.tensor([0, 120, 0]))[
            :, None, None
        ]
        batch = {
            "canvas": canvas.flatten(1, 2).byte(),
            "labels": labels,
            "proposals": whole.expand(16, 1, 4),
            "affinity": torch.ones(16, 1, 1),
            "global_logits": torch.zeros(16, 1),
        }
        steps.train_step(branch, optimiser, batch, task.branch_task("stage2", settings, torch.tensor([0.5])))
    parts = task.run_branch(
        branch, task.with_view(batch, *global_branch.centre_view(batch["canvas"], settings))
    )
    assert parts.weights.view(16, 4, 2).sum(-1)[range(16), rows].mean() > 0.5  # the guidance gives 0.25


def test_an_absent_device_is_an_error(workspace):
    assert (
        "no device 'cuda:9'" in run(workspace, "lgnet-train", "stage1", "--device=cuda:9", fails=True).output
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize(("head", "flags"), [("dense", []), ("roi", []), ("dense", ["--compile"])])
def test_a_model_trained_on_a_gpu_predicts_alike_on_both_devices(workspace, head, flags):
    for stage in (
        "lgnet-train stage1",
        "lgnet-pipeline cams",
        "lgnet-pipeline affinity",
        "lgnet-train stage2",
    ):
        device = [] if "affinity" in stage else ["--device=cuda"]
        options = device + flags * ("train" in stage)
        run(workspace, *stage.split(), "--force", f"--set=stage2.head={head}", *options)
    on_gpu, on_cpu = (
        Predictor(workspace / MODEL, name).predict(workspace / "raw/00.png") for name in ("cuda", "cpu")
    )
    for name, found in on_cpu.attributes.items():
        assert on_gpu[name].probability == pytest.approx(found.probability, abs=1e-3)


@pytest.mark.parametrize("preset", ["fast", "accurate"])
def test_the_real_presets_train_and_predict(tmp_path, siglip, preset):
    """From random weights, as tests download nothing."""
    make_workspace(tmp_path, count=16)
    (tmp_path / "params.yaml").write_text(
        f"datasets: {{own: {{root: raw}}}}\npreset: {preset}\nevaluate: {{resamples: 20}}\n"
        "stage1: {weights: random, epochs: 1}\nstage2: {weights: random, epochs: 5, thresholds: plain,"
        " lr: 2e-4, shift: 0, zoom: 0, erase: 0, dropout: 0}\n"
    )
    ground(tmp_path, siglip)
    run_stages(tmp_path)
    history = read_model_header(tmp_path / MODEL).details["training"]["history"]
    assert history[-1]["train_loss"] < history[0]["train_loss"]
    run(tmp_path, "lgnet", "evaluate", MODEL, "-o", "live.json")
    live, stored = (
        json.loads((tmp_path / name).read_text()) for name in ("live.json", "reports/own/metrics.json")
    )
    for key in ("mA", "f1", "calibration_error"):
        assert live[key] == pytest.approx(stored["lgnet"]["test"][key], abs=0.05)


def test_the_loop_runs_a_task_that_it_has_never_heard_of(finished, tmp_path):
    """It learns each image's mean colour, and keeps the epoch that the task scores highest."""
    with chdir(finished):
        workspace = Workspace(load_params(Path("params.yaml")))
        data = Batches(workspace.inputs(["images", "index"]), workspace.settings.stage1)
        scores, settings = iter([0, 5, 1, 2]), Training(epochs=4, batch=8, lr=0.05)
        own = task.Task(
            "colours",
            settings,
            lambda batch: batch | {"colour": batch["canvas"].float().mean((1, 2)) / 255},
            lambda module, batch: module(batch["colour"]),
            lambda output, batch: (output - batch["colour"]).square().mean(),
            lambda *_: task.Validation(next(scores), {"val_mAP": None}, torch.zeros(1)),
        )
        torch.manual_seed(0)
        _, record = loop.fit(torch.nn.Linear(3, 3), own, data, 0, tmp_path, Team(torch.device("cpu")))
    assert record["best_epoch"] == 2
    assert record["history"][-1]["train_loss"] < record["history"][0]["train_loss"] / 2


def test_a_swin_trains_and_predicts(workspace):
    swin = ("backbone=swin_tiny_patch4_window7_224", "weights=random", "size=96x48", "epochs=1", "lr=1e-4")
    run(workspace, "lgnet-train", "stage2", *(f"--set=stage2.{option}" for option in swin))
    predictor = Predictor(workspace / MODEL)
    logits = predictor.run([predictor.prepare(workspace / f"raw/0{n}.png") for n in (0, 1)])["local_logits"]
    assert (logits[0] != logits[1]).all()
