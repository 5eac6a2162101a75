"""`--output` replaces only a result of its own kind."""

import os
import signal
import stat
import subprocess
import threading

import pytest
from PIL import Image

from support import ENVIRONMENT, make_workspace, python_command, run, run_stages, wait_for

MODEL = "data/own/stage1.safetensors"
COMMANDS = {
    "predict": ["lgnet", "predict", MODEL, "raw/00.png", "--format=csv"],
    "evaluate": ["lgnet", "evaluate", MODEL],
    "search": ["lgnet", "search", MODEL, "raw/00.png", "Hat"],
    "explain": ["lgnet", "explain", MODEL, "raw/00.png"],
    "export": ["lgnet", "export", MODEL],
    "inspect": ["lgnet-pipeline", "inspect", "--count=1"],
}


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_replaces_labels_images_or_models(workspace, command):
    (workspace / "link.onnx").symlink_to(MODEL)
    for name in ("raw/labels.csv", "raw/01.png", MODEL, "link.onnx"):
        before = (workspace / name).read_bytes()
        run(workspace, *COMMANDS[command], "--output", name, fails=True)
        assert (workspace / name).read_bytes() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict", "out.csv"),
        ("evaluate", "out.json"),
        ("export", "out.onnx"),
        *(("search", f"out.{suffix}") for suffix in ("png", "jpg", "pdf", "svg")),
    ],
)
def test_a_result_is_replaced_through_its_link_and_stays_private(workspace, command, name):
    target = workspace / f"private-{name}"
    target.touch(0o600)
    (workspace / name).symlink_to(target)
    for _ in range(2):
        run(workspace, *COMMANDS[command], "--output", name)
    assert (workspace / name).is_symlink()
    assert (stat.S_IMODE(target.stat().st_mode), target.stat().st_size > 100) == (0o600, True)


def test_predictions_with_a_column_added_by_hand_are_kept(workspace):
    run(workspace, *COMMANDS["predict"], "-o", "out.csv")
    (workspace / "out.csv").write_text((workspace / "out.csv").read_text().replace("\n", ",checked\n"))
    assert "was kept" in run(workspace, *COMMANDS["predict"], "-o", "out.csv", fails=True).output


def test_a_pipe_and_a_hard_link_stay_what_they_are(workspace):
    os.mkfifo(workspace / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append((workspace / "pipe").read_bytes()), daemon=True)
    reader.start()
    run(workspace, *COMMANDS["predict"], "-o", "pipe")
    reader.join(5)
    (workspace / "one").touch()
    (workspace / "other").hardlink_to(workspace / "one")
    run(workspace, *COMMANDS["predict"], "-o", "one")
    assert received == [(workspace / "other").read_bytes()] != [b""]


def test_sigterm_leaves_no_partial_file(workspace):
    slow = "import time; from lgnet.inference import prediction_files\n"
    slow += "prediction_files.write_records = lambda *a: time.sleep(60)"
    command = python_command(slow, "lgnet", "predict", MODEL, "raw", "-o", "out.csv")
    process = subprocess.Popen(command, cwd=workspace)
    wait_for(lambda: list(workspace.glob(".*partial")))
    process.send_signal(signal.SIGTERM)
    assert process.wait(30)
    assert not list(workspace.glob("*out.csv*"))


def test_standard_output_as_windows_sets_it_up(tmp_path):
    make_workspace(tmp_path, count=16, attributes=["帽子", *"bcdef"])
    run_stages(tmp_path, "--set=proposals.source=grid", stop="stage1")
    Image.open(tmp_path / "raw/00.png").save(tmp_path / "人.png")
    script = (
        "import sys; from lgnet.cli import main\n"
        "for form in ('table', 'csv'):\n"
        "    sys.stdout.reconfigure(encoding='cp1252', errors='strict', newline='\\r\\n')\n"
        f"    main(['predict', {MODEL!r}, '人.png', '--format', form], standalone_mode=False)"
    )
    output = subprocess.check_output(["python", "-c", script], cwd=tmp_path, env=ENVIRONMENT)
    assert b"\\u4eba.png" in output
    assert "帽子:box".encode() in output
    assert b"\r\r" not in output
