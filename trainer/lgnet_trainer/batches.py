"""Reads batches from the stored files."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lgnet.base.errors import LGNetError
from lgnet.base.threads import cores, shared_memory
from lgnet.config.settings import Branch, Training
from lgnet.modeling.boxes import mirror
from lgnet.store.hdf5 import Artefact, ImageStore, Joined
from lgnet.store.index import NO_SPLIT, UNKNOWN, Index
from lgnet.store.workspace import Source
from lgnet.vision.images import canvas_size, decode, resize

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Request:
    """All that decides a batch, so that any process reads the same one."""

    rows: np.ndarray
    mirrored: np.ndarray  # a flag per row
    training: bool = False

    @staticmethod
    def plain(rows: np.ndarray) -> "Request":
        return Request(rows, np.zeros(len(rows), bool))


class Batches(Dataset):
    """Batches of `canvas` and `labels`, and for stage 2 of `proposals`, `affinity` and `global_logits`."""

    def __init__(self, inputs: dict[str, Source], branch: Branch) -> None:
        self.branch = branch
        self.index = Index.read(inputs["index"].open())
        self.labels = self.index.labels  # what training aims at
        self.images: ImageStore | Joined = ImageStore(inputs["images"].open())
        if "lessons" in inputs:
            self._add_lessons(inputs["lessons"].open())
        self._guidance = (
            (inputs["proposals"].open(), inputs["affinity"].open()) if "affinity" in inputs else None
        )

    def _add_lessons(self, lessons: Artefact) -> None:
        """A student aims between the label and the teacher's answer, or at whichever of them is known."""
        self.index = self.index.with_unlabelled(lessons.read("digests"))
        self.images = Joined(self.images, ImageStore(lessons))
        self.labels = self.index.labels.astype(np.float16)
        rows, answers = lessons.read("answered"), lessons.read("answers")
        known = self.labels[rows]
        either = np.maximum(known, answers)
        self.labels[rows] = np.where(np.minimum(known, answers) == UNKNOWN, either, (known + answers) / 2)
        self.index.splits[lessons.read("unusable")] = NO_SPLIT

    def __getitem__(self, request: Request) -> Batch:
        rows, mirrored = request.rows, request.mirrored
        size = canvas_size(self.branch)
        canvas = np.stack(
            [resize(decode(self.images[row]), size, flip) for row, flip in zip(rows, mirrored, strict=True)]
        )
        labels, sources = self.labels[rows], np.array(self.index.mirror)
        labels = np.where(
            mirrored[:, None], np.where(sources == UNKNOWN, UNKNOWN, labels[:, sources]), labels
        )
        batch = {"canvas": torch.from_numpy(canvas), "labels": torch.from_numpy(labels)}
        if self._guidance:
            proposals, affinity = self._guidance
            boxes = torch.from_numpy(proposals.take("boxes", rows))
            view = np.arange(len(rows)), mirrored.astype(int)
            batch["proposals"] = torch.where(torch.from_numpy(mirrored)[:, None, None], mirror(boxes), boxes)
            batch["affinity"] = torch.from_numpy(affinity.take("affinity", rows)[view])
            batch["global_logits"] = torch.from_numpy(affinity.take("logits", rows)[view])
        return batch

    def rates(self, device: torch.device) -> Tensor:
        return torch.from_numpy(self.index.positive_rates()).float().to(device)

    def global_logits(self, rows: np.ndarray) -> Tensor:
        """Stage 1's stored logits for the plain view."""
        assert self._guidance
        return torch.from_numpy(self._guidance[1].take("logits", rows)[:, 0])

    def visible(self, rows: np.ndarray) -> Tensor | None:
        """What a grounded stage 1 found in view."""
        assert self._guidance
        stored = self._guidance[1]
        return torch.from_numpy(stored.take("visible", rows)[:, 0]) if "visible" in stored else None

    def stream(self, requests: Iterable[Request], device: torch.device, sharers: int = 1) -> Iterator[Batch]:
        """Batches on the device. Other processes read ahead for a GPU. A CPU has no core to spare."""
        if device.type == "cpu":
            yield from map(self.__getitem__, requests)
            return
        requests = iter(requests)
        if (first := next(requests, None)) is None:
            return
        # The readers hand their batches over through shared memory, of which Docker gives only 64 MB.
        size = sum(tensor.nbytes for tensor in self[first].values())
        workers = min(max(1, min(cores() // sharers - 1, 12)), shared_memory() // (4 * size * sharers))
        pinned = device.type == "cuda"
        sampler = itertools.chain([first], requests)
        for batch in DataLoader(
            self, batch_size=None, sampler=sampler, num_workers=workers, pin_memory=pinned
        ):
            # Only from pinned memory is it safe not to wait for the copy (pytorch/pytorch#189690).
            yield {name: tensor.to(device, non_blocking=pinned) for name, tensor in batch.items()}


def training_rows(index: Index, settings: Training, processes: int) -> np.ndarray:
    rows = index.training_rows(settings.train_on)
    if len(rows) < 2 * processes or not len(index.rows("val")):
        raise LGNetError(
            f"Training needs {2 * processes} or more images and one for validation, and this dataset has "
            f"{len(rows)} and {len(index.rows('val'))}. Add images, or images of more people."
        )
    return rows
