"""Records the files that a released commit writes: `python tests/formats/record.py COMMIT FOLDER`.

That commit's own code trains a tiny model on drawn images, exports it and predicts with it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lgnet.datasets.readers.demo import draw

PARAMS = """datasets:
  own:
    root: raw
    val_share: 0.35
    test_share: 0.1
preset: demo
seed: 0
cams: {}
affinity: {}
proposals: {count: 8}
stage1: {epochs: 80, batch: 6}
stage2: {epochs: 20, batch: 6, thresholds: plain}
evaluate: {resamples: 20}
"""
STOP_AT_CHECKPOINT = """
import os
from lgnet_trainer import cli, loop
loop.SAVE_SECONDS, save = 0, loop.save_checkpoint
loop.save_checkpoint = lambda *arguments: (save(*arguments), os._exit(0))
cli.main(["stage1", "--force"])
"""


def record(commit, target, temporary):
    code, work = temporary / "code", temporary / "work"
    subprocess.run(["git", "clone", "-q", Path(__file__).parents[2], code], check=True)
    subprocess.run(["git", "checkout", "-q", commit], cwd=code, check=True)
    paths = os.pathsep.join(str(code / part) for part in ("", "pipeline", "trainer"))

    def run(*arguments):
        subprocess.run(
            [sys.executable, *arguments], cwd=work, env=os.environ | {"PYTHONPATH": paths}, check=True
        )

    (work / "raw").mkdir(parents=True)
    rows = ["image,Hat,load"]
    for number in range(24):
        image, boxes = draw(number)
        image.resize((32, 64)).save(work / f"raw/{number:02d}.jpg", quality=60)
        load = ("none", "one", "two")[("Backpack" in boxes) + ("HandBag" in boxes)]
        rows.append(f"{number:02d}.jpg,{int('Hat' in boxes)},{load}")
    (work / "raw/labels.csv").write_text("\n".join(rows) + "\n")
    (work / "params.yaml").write_text(PARAMS)
    run("-m", "lgnet_pipeline", "init", ".")
    run("-m", "dvc", "repro", "stage2@own")
    run("-m", "lgnet", "predict", "data/own/model.safetensors", "raw", "-o", "predictions.jsonl")
    run("-m", "lgnet", "export", "data/own/model.safetensors", "-o", "model.onnx")
    run("-c", STOP_AT_CHECKPOINT)
    target.mkdir(parents=True, exist_ok=True)
    for pattern in ("*.yaml", "*.jsonl", "*.onnx", "raw/*.csv", "data/own/*.[hs]*", "data/own/work/*/*/*.pt"):
        for path in work.glob(pattern):
            shutil.copy(path, target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(sys.argv[1], Path(sys.argv[2]), Path(folder))
