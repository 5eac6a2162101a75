"""Real kills and real write failures, through the commands."""

import os
import signal
import subprocess

import psutil
import pytest

from lgnet.store.stages import KINDS
from support import ENVIRONMENT, python_command, run, shell, wait_for


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_proposals_stage_resumes_and_leaves_no_workers(workspace, finished, sent):
    output = workspace / "data/own/proposals.h5"
    output.unlink()
    slow = (
        "import time; from lgnet.store.shards import Shards; save = Shards.save\n"
        "Shards.save = lambda *a, **k: (save(*a, **k), time.sleep(30))"
    )
    command = python_command(slow, "lgnet_pipeline", "proposals", "--shard-size=10")
    process = psutil.Popen(command, cwd=workspace, stderr=subprocess.DEVNULL)
    wait_for(lambda: list(workspace.glob("data/own/work/proposals/*/[0-9]*.npz")))
    workers = process.children(recursive=True)
    process.send_signal(sent)
    assert process.wait(30)
    wait_for(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))
    assert not output.exists()
    assert " 10/48" in run(workspace, "lgnet-pipeline", "proposals", "--shard-size=7").output
    assert output.read_bytes() == (finished / "data/own/proposals.h5").read_bytes()


@pytest.mark.parametrize("kind", ["images", "cams", "affinity"])
def test_a_stage_killed_while_it_writes_ends_with_the_same_bytes(workspace, finished, kind):
    output = workspace / "data/own" / KINDS[kind].file
    output.unlink()
    kill = "import os; from lgnet.store.hdf5 import Writer; Writer.seal = lambda *a: os.kill(os.getpid(), 9)"
    shell(workspace, *python_command(kill, "lgnet_pipeline", KINDS[kind].stage), fails=True)
    assert not output.exists()
    run(workspace, "lgnet-pipeline", KINDS[kind].stage)
    assert output.read_bytes() == (finished / "data/own" / KINDS[kind].file).read_bytes()
    assert not list(output.parent.glob(".*partial"))


def test_dvc_repro_resumes_training_after_a_kill(workspace, finished):
    hook = workspace / "hook"
    hook.mkdir()
    (hook / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if 'stage1' in sys.orig_argv:\n"
        "    from lgnet_trainer import loop\n"
        "    loop.SAVE_SECONDS, save = 0, loop.save_checkpoint\n"
        "    loop.save_checkpoint = lambda *a: (save(*a), os.killpg(0, 9))\n"
    )
    (workspace / "data/own/stage1.safetensors").unlink()
    run(workspace, "lgnet-pipeline", "init", ".")
    command, environment = ["dvc", "repro", "stage1@own"], ENVIRONMENT | {"PYTHONPATH": os.fspath(hook)}
    killed = subprocess.run(
        command, cwd=workspace, env=environment, start_new_session=True, capture_output=True
    )
    assert killed.returncode == -signal.SIGKILL
    assert "resuming at step 3 of 6" in shell(workspace, *command)
    model = "data/own/stage1.safetensors"
    assert (workspace / model).read_bytes() == (finished / model).read_bytes()


@pytest.mark.parametrize("kind", ["images", "affinity", "stage1"])
def test_a_disk_that_fills_up_keeps_the_last_good_file(workspace, finished, kind):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    package = "lgnet_trainer" if kind == "stage1" else "lgnet_pipeline"
    command = python_command(limit, package, KINDS[kind].stage, "--force")
    done = subprocess.run(command, cwd=workspace, capture_output=True, text=True)
    name = f"data/own/{KINDS[kind].file}"
    assert (done.returncode, done.stderr.splitlines()[-1]) == (
        1,
        f"Error: Cannot write {name}: File too large.",
    )
    assert "Traceback" not in done.stderr
    assert (workspace / name).read_bytes() == (finished / name).read_bytes()
    assert not list(workspace.glob("data/own/.*partial"))


def test_a_folder_that_cannot_be_written(finished, tmp_path):
    (tmp_path / "file").touch()
    arguments = ["predict", "data/own/model.safetensors", "raw", "-o", tmp_path / "file/out.csv"]
    assert "Cannot write" in run(finished, "lgnet", *arguments, fails=True).output
