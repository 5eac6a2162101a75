import json
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from lgnet.config.settings import Proposals
from lgnet.store.hdf5 import Artefact
from lgnet.vision.edgeboxes import Proposer
from lgnet.vision.images import decode
from lgnet_pipeline.cluster import connect
from support import ENVIRONMENT, run, shell, wait_for, write_csv

PATH = "data/own/proposals.h5"
STALL = """
import itertools, pathlib, time
import lgnet_pipeline.dask_worker as worker
real, count, flag = worker.decode, itertools.count(), pathlib.Path("stalled")
worker.decode = lambda data: real(data) if next(count) < 10 else (flag.touch(), time.sleep(60))
"""


@pytest.mark.parametrize(("workers", "shard"), [(1, 7), (2, 5)])
def test_workers_and_shards_change_no_byte(workspace, finished, workers, shard):
    run(workspace, "lgnet-pipeline", "proposals", "--force", "--workers", workers, "--shard-size", shard)
    assert (workspace / PATH).read_bytes() == (finished / PATH).read_bytes()


def test_stored_proposals_equal_live_ones(finished):
    stored = Artefact(finished / PATH)
    boxes, scores = Proposer(Proposals(count=20))(decode((finished / "raw/07.png").read_bytes()))
    assert np.array_equal(stored.read("boxes", 7), boxes)
    assert np.array_equal(stored.read("scores", 7), scores)
    assert stored.read("counts", 7) == (scores > 0).sum()


def test_the_local_cluster_listens_on_loopback_and_loads_no_torch(finished):
    from lgnet_pipeline.dask_worker import propose_shard

    with connect(None, 1) as client:
        client.submit(propose_shard, [(finished / "raw/00.png").read_bytes()], Proposals(), None, 1).result()
        assert list(client.run(eval, "'torch' in __import__('sys').modules").values()) == [False]
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}


def test_a_separate_cluster_whose_workers_come_and_go_and_cannot_see_the_data(workspace, finished, tmp_path):
    def start(*arguments):
        options = [
            "--host=127.0.0.1",
            "--dashboard-address=127.0.0.1:0",
            "--no-dashboard",
            "--scheduler-file=at.json",
        ]
        command = [sys.executable, "-m", "dask", *arguments, *options]
        return subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port=0")]
    try:
        wait_for(lambda: (tmp_path / "at.json").exists() and (tmp_path / "at.json").read_text())
        command = [
            "lgnet-pipeline",
            "proposals",
            "--force",
            "--shard-size=4",
            "--scheduler",
            json.loads((tmp_path / "at.json").read_text())["address"],
        ]
        processes.append(
            stage := subprocess.Popen(command, cwd=workspace, env=ENVIRONMENT, stderr=subprocess.PIPE)
        )
        assert b"no workers yet" in stage.stderr.readline()
        (tmp_path / "stall.py").write_text(STALL)
        processes.append(start("worker", "--nthreads=1", "--no-nanny", "--preload=stall.py"))
        wait_for((tmp_path / "stalled").exists)
        processes[-1].kill()
        processes.append(start("worker", "--nthreads=2", "--no-nanny"))
        stage.communicate(timeout=60)
        assert stage.returncode == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert (workspace / PATH).read_bytes() == (finished / PATH).read_bytes()


def with_fault(folder, fault):
    """An environment in which decoding 09.png runs `fault`, in workers too."""
    (folder / "hook").mkdir()
    (folder / "hook/sitecustomize.py").write_text(
        "import os, pathlib, time\n"
        "import lgnet_pipeline.dask_worker as worker\n"
        "worker.PATIENCE, real = 1, worker.decode\n"
        "def decode(data):\n"
        "    if data == pathlib.Path('raw/09.png').read_bytes():\n"
        f"        {fault}\n"
        "    return real(data)\n"
        "worker.decode = decode\n"
    )
    return ENVIRONMENT | {"PYTHONPATH": os.fspath(folder / "hook")}


def test_the_run_goes_on_when_a_worker_dies(workspace, finished):
    environment = with_fault(workspace, "os.path.exists('died') or (open('died', 'w'), os._exit(1))")
    shell(workspace, "lgnet-pipeline", "proposals", "--force", "--shard-size=4", environment=environment)
    assert (workspace / "died").exists()
    assert (workspace / PATH).read_bytes() == (finished / PATH).read_bytes()


@pytest.mark.parametrize("fault", ["os._exit(1)", "time.sleep(60)"])
def test_an_image_that_crashes_or_hangs_is_named_and_the_rest_is_kept(workspace, finished, fault):
    command = ["lgnet-pipeline", "proposals", "--force", "--shard-size=2"]
    output = shell(workspace, *command, environment=with_fault(workspace, fault), fails=True)
    assert "09.png crashes or hangs" in output
    assert "Traceback" not in output
    assert len(list(workspace.glob("data/own/work/proposals/*/*.npz"))) >= 20
    run(workspace, *command[:3])
    assert (workspace / PATH).read_bytes() == (finished / PATH).read_bytes()


def test_workers_that_die_on_every_image_blame_none(workspace):
    environment = with_fault(workspace, "pass")
    with (workspace / "hook/sitecustomize.py").open("a") as hook:
        hook.write("worker.decode = lambda data: os._exit(1)\n")
    write_csv(workspace / "raw/labels.csv", [["image", "hat"], ["00.png", 1]])
    run(workspace, "lgnet-pipeline", "index")
    output = shell(workspace, "lgnet-pipeline", "proposals", environment=environment, fails=True)
    assert "lack of memory" in output
    assert ".png" not in output


def test_a_missing_forest_is_called_missing(workspace):
    output = run(
        workspace, "lgnet-pipeline", "proposals", "--set=proposals.forest=gone.yml", fails=True
    ).output
    assert "There is no forest file gone.yml" in output
