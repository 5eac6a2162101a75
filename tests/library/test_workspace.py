import os
import pickle
import shutil
from contextlib import chdir

import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from filelock import FileLock

from lgnet.store import freshness, provenance
from lgnet.store import workspace as workspace_module
from lgnet.store.card import read_model_header
from lgnet.store.hdf5 import Artefact, write_artefact
from lgnet.store.stages import KINDS
from support import PROGRAMS, SMALL_PARAMS, follow, run, run_stages


def flip_a_bit(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def test_every_file_has_a_version_and_its_inputs_fingerprints(finished):
    headers = {}
    for kind, description in KINDS.items():
        path = finished / "data/own" / description.file
        headers[kind] = Artefact(path).header if path.suffix == ".h5" else read_model_header(path)
        assert b'"format_version' in path.read_bytes().replace(b'\\"', b'"')
        for name in description.inputs:
            assert headers[kind].lineage[name] == headers[name].step
    assert len({header.step.fingerprint for header in headers.values()}) == len(KINDS)
    assert str(finished).encode() not in (finished / "data/own/model.safetensors").read_bytes()


def test_a_failed_write_leaves_the_old_file(workspace):
    path = workspace / "data/own/cams.h5"
    before, reader = path.read_bytes(), pickle.loads(pickle.dumps(Artefact(path)))
    with pytest.raises(KeyboardInterrupt), write_artefact(path, reader.header) as writer:
        writer.append(boxes=np.zeros((2, 4)))
        raise KeyboardInterrupt
    assert path.read_bytes() == before
    assert len(reader.read("boxes")) == 48
    assert not list(path.parent.glob(".*partial"))


def test_a_stage_that_is_up_to_date_does_nothing(workspace):
    assert "is up to date" in run(workspace, "lgnet-train", "stage1").output
    assert "wrote" in run(workspace, "lgnet-train", "stage1", "--force").output


def test_a_run_keeps_its_files_apart_and_reuses_the_rest(workspace):
    before = (workspace / "data/own/cams.h5").read_bytes()
    error = run(
        workspace, "lgnet-train", "stage2", "--run=low", "--set=cams.threshold=0.1", fails=True
    ).output
    assert "cams --dataset own --run low --set cams.threshold=0.1`, then `lgnet-pipeline affinity" in error
    run_stages(workspace, "--run=low", "--set=cams.threshold=0.1", start="proposals")
    run(workspace, "lgnet-pipeline", "cams", "--run=both", "--set=cams.threshold=0.1")
    run_stages(workspace, "--run=both", "--set=stage2.head=roi", start="affinity")

    def files(name):
        return {path.name for path in (workspace / "data/own/runs" / name).iterdir() if path.is_file()}

    assert files("low") == {
        "cams.h5",
        "affinity.h5",
        "model.safetensors",
        "lessons.h5",
        "student.safetensors",
    }
    runs = workspace / "data/own/runs"
    shared = {name for name in files("both") if (runs / "both" / name).samefile(runs / "low" / name)}
    assert shared == {"cams.h5", "affinity.h5"}
    assert (workspace / "reports/own/runs/both/metrics.json").exists()
    assert (workspace / "data/own/cams.h5").read_bytes() == before


def test_an_earlier_set_option_carries_on_into_the_model(workspace):
    run(workspace, "lgnet-pipeline", "cams", "--set=cams.threshold=0.1")
    run_stages(workspace, start="affinity")
    assert (
        read_model_header(workspace / "data/own/model.safetensors").details["card"]["cams"]["threshold"]
        == 0.1
    )


def test_files_from_other_settings_are_refused(workspace):
    (workspace / "params.yaml").write_text(SMALL_PARAMS.replace("cams: {}", "cams: {threshold: 0.25}"))
    assert "which is now 0.25" in run(workspace, "lgnet-train", "stage2", fails=True).output


def test_affinities_from_another_stage1_are_refused(workspace):
    run(workspace, "lgnet-train", "stage1", "--set=stage1.epochs=1")
    error = run(workspace, "lgnet-train", "stage2", fails=True).output
    assert "affinity.h5 was made from another stage1.safetensors. Run `lgnet-pipeline cams" in error


def test_proposals_from_other_images_are_refused(workspace):
    shutil.copy(workspace / "raw/00.png", workspace / "raw/01.png")
    run(workspace, "lgnet-pipeline", "index")
    error = run(workspace, "lgnet-train", "stage2", fails=True).output
    assert "proposals.h5 was made from another images.h5. Run `lgnet-pipeline proposals" in error


def test_an_index_from_another_root_is_refused_but_a_moved_root_retrains_nothing(workspace):
    (workspace / "raw").rename(workspace / "moved")
    assert (
        "lgnet-pipeline index"
        in run(workspace, "lgnet-train", "stage1", "--set=dataset.root=moved", fails=True).output
    )
    run(workspace, "lgnet-pipeline", "index", "--set=dataset.root=moved")
    assert "up to date" in run(workspace, "lgnet-train", "stage1", "--set=dataset.root=moved").output


def test_results_of_an_older_algorithm_are_never_reused(workspace, monkeypatch):
    def upgraded(stage):
        return provenance.algorithm_version(stage) + (stage == "cams")

    for module in (workspace_module, freshness):
        monkeypatch.setattr(module, "algorithm_version", upgraded)
    assert "another version of the cams stage" in run(workspace, "lgnet-train", "stage2", fails=True).output
    assert "wrote" in run(workspace, "lgnet-pipeline", "cams").output


def test_a_newer_format_is_refused(workspace, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(provenance, "FORMAT_VERSION", 99)
        run(workspace, "lgnet-pipeline", "cams", "--force")
    assert "format version 99" in run(workspace, "lgnet-pipeline", "affinity", fails=True).output


@pytest.mark.parametrize("damage", ["truncate", "flip", "swap"])
@pytest.mark.parametrize(("kind", "array"), [("images", "bytes"), ("affinity", "affinity"), ("stage1", None)])
def test_a_damaged_file_names_the_command_that_rebuilds_it(workspace, kind, array, damage):
    path = workspace / "data/own" / KINDS[kind].file
    if damage == "truncate":
        path.write_bytes(path.read_bytes()[:-100])
    elif damage == "swap":
        shutil.copy(workspace / "data/own/cams.h5", path)
    elif array:
        with h5py.File(path, locking=False) as file:
            position = file[array].id.get_chunk_info(0).byte_offset + 10
        flip_a_bit(path, position)
    else:
        flip_a_bit(path, -10)
    error = run(workspace, "lgnet-train", "stage2", "--force", fails=True).output
    assert f"`{KINDS[kind].command} --dataset own --force`" in error
    run(workspace, *KINDS[kind].command.split(), "--force")
    run(workspace, "lgnet-train", "stage2", "--force")


def test_two_runs_cannot_write_one_output(workspace):
    with FileLock(workspace / "data/own/work/cams.lock"):
        assert "Another process" in run(workspace, "lgnet-pipeline", "cams", "--force", fails=True).output


def test_a_run_prefers_an_exact_match_to_the_base_folders_override(workspace):
    run(workspace, "lgnet-train", "stage1", "--set=stage1.epochs=1")
    run(workspace, "lgnet-train", "stage1", "--run=a")
    run(workspace, "lgnet-pipeline", "cams", "--run=b", "--force")
    assert (
        Artefact(workspace / "data/own/runs/b/cams.h5").header.lineage["stage1"].settings["stage1.epochs"]
        == 2
    )


def test_edited_labels_are_never_passed_over(workspace):
    labels = workspace / "raw/labels.csv"
    labels.write_text(labels.read_text().replace(",test,", ",train,", 1))
    assert "have changed" in run(workspace, "lgnet-train", "stage1", fails=True).output
    assert "(25 train, 12 val, 11 test)" in run(workspace, "lgnet-pipeline", "inspect", "--count=1").stdout
    assert "wrote" in run(workspace, "lgnet-train", "stage1").output


def test_a_replaced_image_is_noticed_and_the_remedy_keeps_the_indexs_options(workspace):
    run(workspace, "lgnet-pipeline", "index", "--set=dataset.attributes=[Hat, Logo]")
    shutil.copy(workspace / "raw/00.png", workspace / "raw/01.png")
    follow(workspace, run(workspace, "lgnet-pipeline", "inspect", fails=True).output)
    assert "and 2 attributes" in run(workspace, "lgnet-pipeline", "inspect", "--count=1").stdout


@pytest.mark.parametrize("options", [["--set=cams.threshold=0.1"], ["--run=a", "--set=seed=3"]])
def test_a_remedy_works_when_followed(workspace, options):
    for _ in range(2):  # the first names what the stale input needs, and the next what follows from that
        with chdir(workspace):
            result = CliRunner().invoke(PROGRAMS["lgnet-train"], ["stage2", *options])
        if not result.exit_code:
            break
        follow(workspace, result.output)
    run(workspace, "lgnet-train", "stage2", *options)


def test_training_again_keeps_the_earlier_model(workspace):
    before = (workspace / "data/own/stage1.safetensors").read_bytes()
    shutil.rmtree(workspace / "data/own/kept", ignore_errors=True)
    run(workspace, "lgnet-train", "stage1", "--set=stage1.epochs=1")
    assert before in [path.read_bytes() for path in workspace.glob("data/own/kept/*")]
    assert "restored" in run(workspace, "lgnet-train", "stage1").output
    assert (workspace / "data/own/stage1.safetensors").read_bytes() == before


def test_a_run_reuses_files_on_a_drive_without_hard_links(workspace, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    for name in "ab":
        run(workspace, "lgnet-pipeline", "cams", f"--run={name}", "--set=cams.threshold=0.1")
    assert len({path.read_bytes() for path in workspace.glob("data/own/runs/[ab]/cams.h5")}) == 1
    assert (workspace / "data/own/runs/b/cams.h5").exists()
