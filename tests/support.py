"""Small datasets, and ways to run the commands."""

import csv
import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

import av
import numpy as np
from click.testing import CliRunner

from lgnet import cli as lgnet_cli
from lgnet.datasets.readers import demo
from lgnet.store.hdf5 import Artefact
from lgnet.store.index import Index
from lgnet_pipeline import cli as pipeline_cli
from lgnet_trainer import cli as trainer_cli

REPOSITORY = Path(__file__).parents[1]
PROGRAMS = {"lgnet": lgnet_cli.main, "lgnet-pipeline": pipeline_cli.main, "lgnet-train": trainer_cli.main}
STAGES = [
    ("lgnet-pipeline", "index"),
    ("lgnet-pipeline", "proposals"),
    ("lgnet-train", "maps"),
    ("lgnet-train", "stage1"),
    ("lgnet-pipeline", "cams"),
    ("lgnet-pipeline", "affinity"),
    ("lgnet-train", "stage2"),
    ("lgnet-train", "lessons"),
    ("lgnet-train", "student"),
    ("lgnet-train", "evaluate"),
]
ENVIRONMENT = dict(os.environ)  # as conftest.py has set it
# The first drawn pedestrian with a hat and no bag, and the first with a backpack and no hat.
WALKERS = [
    next(
        number
        for number in range(500, 600)
        if {"Hat", "Backpack", "HandBag"} & set(demo.draw(number)[1]) == {name}
    )
    for name in ("Hat", "Backpack")
]
SMALL_PARAMS = """
datasets:
  own:
    root: raw
preset: demo
seed: 0
cams: {}
affinity: {}
proposals: {count: 20}
stage1: {epochs: 2, batch: 8}
stage2: {epochs: 2, batch: 8}
student: {epochs: 1, batch: 8}
evaluate: {resamples: 20}
"""


def run(folder, program, *arguments, fails=False):
    """Runs a command in this process. A failure must be a message, never an exception."""
    with chdir(folder):
        result = CliRunner().invoke(PROGRAMS[program], [*map(str, arguments)], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def run_stages(folder, *options, start="index", stop="evaluate"):
    names = [stage for _, stage in STAGES]
    for program, stage in STAGES[names.index(start) : names.index(stop) + 1]:
        run(folder, program, stage, *options)


def shell(folder, *command, fails=False, environment=ENVIRONMENT):
    done = subprocess.run([*map(str, command)], cwd=folder, env=environment, capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stdout + done.stderr


def follow(folder, message):
    """Runs the commands that an error offers as its remedy."""
    commands = re.findall(r"`(lgnet-\w+ [^`]+)`", message)
    assert commands, message
    for command in commands:
        run(folder, *shlex.split(command))


def python_command(setup, package, *arguments):
    """A command line that runs some Python before one of our programs."""
    # A process started in the background inherits an ignored SIGINT.
    setup = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{setup}"
    script = f"{setup}\nfrom {package}.cli import main\nmain()"
    return [sys.executable, "-c", script, *map(str, arguments)]


def write_csv(path, rows, **options):
    with path.open("w", newline="", encoding=options.pop("encoding", "utf-8")) as file:
        csv.writer(file, **options).writerows(rows)


def draw_images(folder, names):
    """Draws a different pedestrian for each name, and returns their boxes."""
    found = []
    for number, name in enumerate(names):
        image, boxes = demo.draw(number)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name)
        found.append(boxes)
    return found


def make_workspace(folder, count=48, name="{}.png", attributes=demo.ATTRIBUTES):
    """An own dataset of drawn images, with a categorical column, and settings that train in a second."""
    names = [name.format(f"{number:02d}") for number in range(count)]
    rows = [["image", "split", *attributes, "load"]]
    for number, (image, boxes) in enumerate(zip(names, draw_images(folder / "raw", names), strict=True)):
        split = ("train", "train", "val", "test")[number % 4]
        load = ("none", "one", "two")[("Backpack" in boxes) + ("HandBag" in boxes)]
        rows.append([image, split, *(int(key in boxes) for key in demo.ATTRIBUTES), load])
    write_csv(folder / "raw" / "labels.csv", rows)
    (folder / "params.yaml").write_text(SMALL_PARAMS)
    return folder


def ground(folder, weights, more=""):
    """Turns grounding on in a workspace of `make_workspace`."""
    with (folder / "params.yaml").open("a") as file:
        file.write(f"grounding: {{enabled: true, weights: '{weights}', {more}}}\n")
    return folder


def read_index(folder, dataset="own"):
    return Index.read(Artefact(folder / "data" / dataset / "index.h5"))


def indexed(folder, *settings, dataset="own", fails=False):
    """Indexes folder/raw with the given dataset settings. Returns the index, or the error's text."""
    options = [f"--set=dataset.{setting}" for setting in ("root=raw", *settings)]
    result = run(folder, "lgnet-pipeline", "index", "--dataset", dataset, *options, fails=fails)
    return result.output if fails else read_index(folder, dataset)


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


def write_walk(path, frames=30, rate=10, rotation=0, stamps=None):
    """A clip in which two drawn people pass each other, and beside it their boxes in the MOT format."""
    people = [np.asarray(demo.draw(number)[0].convert("RGB")) for number in WALKERS]
    lines = []
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4" if path.suffix == ".avi" else "libx264", rate)
        codec = stream.codec_context
        codec.width, codec.height = (200, 400) if rotation % 180 else (400, 200)
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(frames):
            pixels = np.full((200, 400, 3), 170, np.uint8)
            step = 10 * abs((number + 30) % 60 - 30)
            for person, left, top in zip(people, (10 + step, 320 - step), (5, 65), strict=True):
                pixels[top : top + 128, left : left + 64] = person
                lines.append(f"{number + 1},-1,{left + 1},{top + 1},64,128,0.9,-1,-1,-1\n")
            frame = av.VideoFrame.from_ndarray(np.rot90(pixels, -rotation // 90).copy(), "rgb24")
            frame.pts = stamps[number] if stamps else number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    path.with_suffix(".txt").write_text("".join(lines))
