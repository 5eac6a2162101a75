from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lgnet.config.params import load_params
from lgnet.config.settings import Stage2, Training
from lgnet.modeling.boxes import area, into_window, mirror
from lgnet.modeling.devices import exact_inference
from lgnet.modeling.global_branch import centre_view
from lgnet.modeling.model_file import load_model
from lgnet.store.hdf5 import Artefact
from lgnet.store.stages import KINDS
from lgnet.store.workspace import Workspace
from lgnet_trainer import batches
from lgnet_trainer.augment import random_view
from lgnet_trainer.batches import Batches, Request
from lgnet_trainer.schedule import Schedule
from lgnet_trainer.team import Team


@pytest.fixture
def data(finished):
    with chdir(finished):
        workspace = Workspace(load_params(Path("params.yaml")))
        yield Batches(workspace.inputs(KINDS["stage2"].inputs), workspace.settings.stage2)


@pytest.mark.parametrize("mirrored", [False, True])
def test_stored_logits_boxes_and_affinities_equal_live_ones(data, finished, mirrored):
    rows = np.arange(48)[::-1]
    batch = data[Request(rows, np.full(48, mirrored))]
    with exact_inference(torch.device("cpu")):
        live = load_model(finished / "data/own/model.safetensors")(batch["canvas"], batch["proposals"])
    boxes = Artefact(finished / "data/own/cams.h5").take("boxes", rows)[:, int(mirrored)]
    assert_close(batch["global_logits"], live.global_logits, atol=1e-4, rtol=0)
    assert_close(torch.from_numpy(boxes), live.boxes, atol=1e-3, rtol=0)
    assert_close(batch["affinity"], live.affinity, atol=2e-3, rtol=0)


def test_worker_processes_read_the_batches_for_another_device(data):
    requests = (Request.plain(np.arange(size)) for size in (3, 5, 2))
    batches = list(data.stream(requests, torch.device("meta")))
    assert [batch["affinity"].shape for batch in batches] == [(size, 9, 20) for size in (3, 5, 2)]
    assert all(tensor.is_meta for tensor in batches[0].values())


def test_mirroring_moves_pixels_proposals_and_labels_together(data):
    data.index = replace(data.index, mirror=[1, 0, -1, *range(3, 9)])
    plain, flipped = (data[Request(np.arange(20), np.full(20, flag))] for flag in (False, True))
    assert_close(flipped["canvas"], plain["canvas"].flip(2))
    assert_close(flipped["proposals"], mirror(plain["proposals"]))
    assert_close(flipped["labels"][:, [1, 0, 3]], plain["labels"][:, [0, 1, 3]])
    assert (flipped["labels"][:, 2] == -1).all()


@pytest.mark.parametrize("margin", [0, 16])
def test_augmented_proposals_cover_the_same_pixels(margin):
    settings = Stage2(
        size=(128 - 2 * margin, 96 - 2 * margin), margin=margin, shift=12, zoom=0.2, lighting=0, erase=0
    )
    canvas = torch.zeros(32, 128, 96, 3, dtype=torch.uint8)
    canvas[:, 40:70, 30:50] = 200
    box = torch.tensor([30 / 96, 40 / 128, 50 / 96, 70 / 128]).expand(32, 1, 4)
    torch.manual_seed(0)
    for pixels, window in (random_view(canvas, settings), centre_view(canvas, settings)):
        moved = into_window(box, window)[:, 0]
        assert (area(moved) > 0).all()
        for image, expected in zip(pixels, moved * torch.tensor(settings.size[::-1] * 2), strict=True):
            ys, xs = torch.nonzero(image[0] > 100, as_tuple=True)
            assert [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] == pytest.approx(
                expected.tolist(), abs=0.6
            )
    assert len(random_view(canvas, settings)[1].unique(dim=0)) == 32


def test_a_schedule_resumes_anywhere_and_splits_batches_between_processes():
    def rows(start=0, rank=0, size=1):
        schedule = Schedule(
            np.arange(100, 126), Training(epochs=3, batch=8), 0, Team(torch.device("cpu"), rank, size)
        )
        return [request.rows.tolist() for request in schedule.requests(start)]

    assert len({row for batch in rows()[:3] for row in batch}) == 24
    assert rows()[:3] != rows()[3:6]
    assert all(rows(start) == rows()[start:] for start in range(10))
    assert [a + b for a, b in zip(rows(0, 0, 2), rows(0, 1, 2), strict=True)] == rows()


def test_the_papers_schedule_drops_after_20_and_40_epochs():
    schedule = Schedule(
        np.arange(20), Training(epochs=50, batch=2, schedule="step"), 0, Team(torch.device("cpu"))
    )
    assert [schedule.rate(step) for step in (0, 199, 200, 399, 400)] == pytest.approx([1, 1, 0.1, 0.1, 0.01])


@pytest.mark.parametrize(("free", "workers"), [(2**40, 12), (64_000_000, 4), (1_000_000, 0)])
def test_readers_fit_into_shared_memory_and_unpinned_copies_wait(data, monkeypatch, free, workers):
    used, tensor = {}, SimpleNamespace(to=lambda device, non_blocking: non_blocking)
    monkeypatch.setattr(batches, "cores", lambda: 64)
    monkeypatch.setattr(batches, "shared_memory", lambda: free, raising=False)
    monkeypatch.setattr(batches, "DataLoader", lambda _, **options: used.update(options) or [{"a": tensor}])
    request = Request.plain(np.arange(144) % 48)  # 3.7 MB
    assert list(data.stream([request], torch.device("mps"))) == [{"a": False}]
    assert used["num_workers"] == workers
