"""The built wheel, used from outside the checkout. Its dependencies come from this environment."""

import json
import re
import sys
import tarfile

import pytest

from support import ENVIRONMENT, REPOSITORY, SMALL_PARAMS, make_workspace, python_command, run, shell


def test_a_wheel_runs_two_datasets_and_an_upgrade_reruns_what_it_changed(tmp_path):
    shell(REPOSITORY, sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        assert not [name for name in sdist.getnames() if "/data/" in name]
    target = tmp_path / "site packages"
    shell(
        tmp_path,
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        target,
        *tmp_path.glob("*.whl"),
    )
    environment = ENVIRONMENT | {"PYTHONPATH": str(target)}

    source, work = make_workspace(tmp_path / "my data"), tmp_path / "my work"
    shell(tmp_path, "git", "init", work)
    shell(
        tmp_path,
        "lgnet-pipeline",
        "init",
        work,
        "--dataset=own",
        "--root",
        source / "raw",
        environment=environment,
    )
    datasets = {
        "own": {"root": str(source / "raw")},
        "hats": {"root": str(source / "raw"), "attributes": ["Hat"]},
    }
    settings = SMALL_PARAMS[SMALL_PARAMS.index("preset") :]
    (work / "params.yaml").write_text(f"datasets: {json.dumps(datasets)}\n{settings}")

    def repro(*targets):
        return re.findall(
            r"Running stage '(\S+@\S+)'", shell(work, "dvc", "repro", *targets, environment=environment)
        )

    assert len(repro()) == 20
    for name, count in (("own", 9), ("hats", 1)):
        assert len(json.loads((work / "reports" / name / "attributes.json").read_text())) == count
    assert not re.search(
        r"\.h5|\.safetensors|\.html", shell(work, "git", "status", "--short", "--untracked-files")
    )

    (target / "lgnet/algorithms/affinity").write_text("999\n")
    assert repro("affinity@own") == ["affinity@own"]
    environment = ENVIRONMENT  # another environment, which has the first version of that stage
    before = (work / "data/own/affinity.h5").read_bytes()
    repro("affinity@own")
    assert (work / "data/own/affinity.h5").read_bytes() != before
    assert "up to date" in run(work, "lgnet-train", "stage2").output

    labels = source / "raw/labels.csv"
    labels.write_text(labels.read_text().replace("train,1", "train,0", 1))
    assert repro("proposals@own") == ["index@own"]


@pytest.mark.parametrize("package", ["lgnet", "lgnet_pipeline", "lgnet_trainer"])
def test_help_imports_nothing_heavy(package, tmp_path):
    imports = shell(tmp_path, sys.executable, "-X", "importtime", "-m", package, "--help")
    assert "Commands:" in imports
    assert not re.findall(r"\| +(torch|numpy|cv2|h5py|dask|dvc|rich|yaml)$", imports, re.MULTILINE)


@pytest.mark.parametrize(
    ("package", "arguments", "extra"),
    [
        ("lgnet", ["predict", "data/own/model.safetensors", "raw/00.png"], "train"),
        ("lgnet", ["export", "data/own/model.safetensors", "-o", "m.onnx"], "train"),
        ("lgnet", ["evaluate", REPOSITORY / "tests/formats/2/model.onnx"], "tools"),
        ("lgnet_pipeline", ["index"], "train"),
    ],
)
def test_a_missing_extra_is_named_in_one_line(workspace, package, arguments, extra):
    absent = ["torch", "h5py", "scipy", "filelock", "onnx", "dvc"]
    light = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    [line] = shell(workspace, *python_command(light, package, *arguments), fails=True).splitlines()
    assert line.endswith(f"pip install '.[{extra}]'")
