"""Writes every artefact at a given number of rows, then loads random stage-2 batches from them."""

import resource
import tempfile
from pathlib import Path

import click
import numpy as np

from lgnet.base.console import print_table
from lgnet.config.settings import Affinity, Stage1
from lgnet.store.hdf5 import Artefact, write_artefact
from lgnet.store.index import Index
from lgnet.store.provenance import Header, Step
from lgnet.store.shards import Shards
from lgnet.store.workspace import Job, Source
from lgnet.vision.edgeboxes import grid_boxes
from lgnet_pipeline.stages.affinity import build_affinity
from lgnet_trainer.batches import Batches, Request
from timing import folder_argument, photos, race

_BLOCK, _ATTRIBUTES, _BATCHES = 1000, 26, 200


def measure(folder: Path, images: list[bytes], rows: int) -> list[str]:
    random, sources = np.random.default_rng(0), {}

    def job(kind: str) -> Job:
        (folder / kind).mkdir()
        header = Header(kind, {kind: Step(1, {}, [], "")}, {"rows": rows})
        sources[kind] = Source(folder / f"{kind}.h5", header, "")
        return Job(sources, sources[kind].path, header, folder / kind)

    def write_index() -> None:
        packed, listed = job("images"), job("index")
        data, lengths = np.frombuffer(b"".join(images), np.uint8), np.array([len(image) for image in images])
        with write_artefact(packed.output, packed.header) as writer:
            for _ in range(rows // _BLOCK):
                writer.append(bytes=data, lengths=lengths)
        labels, zeros = random.integers(2, size=(rows, _ATTRIBUTES), dtype=np.int8), np.zeros(rows, np.int32)
        columns, names = list(range(_ATTRIBUTES)), [f"images/{row}.jpg" for row in range(rows)]
        with write_artefact(listed.output, listed.header) as writer:
            Index(list(map(str, columns)), [], columns, "", names, labels, *[zeros] * 5).write(writer)

    def write_shards(kind: str, **row: np.ndarray) -> None:
        shards = Shards(job(kind), rows)
        for shard in shards.missing(_BLOCK):
            shards.save(
                shard, **{name: np.broadcast_to(one, (len(shard), *one.shape)) for name, one in row.items()}
            )
        shards.merge()

    def load() -> None:
        data = Batches(sources, Stage1())
        for _ in range(_BATCHES):
            data[Request(random.integers(rows, size=32), random.random(32) < 0.5)]

    boxes = grid_boxes(100)
    cams = boxes[: 2 * _ATTRIBUTES].reshape(2, _ATTRIBUTES, 4)
    steps = {
        "index": write_index,
        "proposals": lambda: write_shards("proposals", boxes=boxes, scores=boxes[:, 0]),
        "cams": lambda: write_shards("cams", boxes=cams, logits=cams[..., 0]),
        "affinity": lambda: build_affinity(job("affinity"), Affinity()),
        "load": load,
    }
    *writing, loading = race(steps, 1, warm_up=False).values()
    assert len(Artefact(sources["affinity"].path)) == rows
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return [
        f"{rows:,}",
        *(f"{seconds:.1f}" for seconds in writing),
        f"{32 * _BATCHES / loading:,.0f}",
        f"{peak:,.0f}",
    ]


@click.command(help=__doc__)
@folder_argument
@click.option("--rows", "sizes", multiple=True, default=[100_000, 1_000_000], type=int)
def main(folder: Path, sizes: list[int]) -> None:
    paths = photos(folder, _BLOCK)
    images, table = [paths[number % len(paths)].read_bytes() for number in range(_BLOCK)], []
    for rows in sorted(sizes):
        with tempfile.TemporaryDirectory() as work:
            table.append(measure(Path(work), images, rows))
    header = [
        "rows",
        "write index s",
        "write proposals s",
        "write cams s",
        "affinity s",
        "loaded a second",
        "peak MB",
    ]
    print_table(header, table)
