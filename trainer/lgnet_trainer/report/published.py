"""LG-Net's scores in table 1 of the paper."""

from lgnet.store.index import Index

_METRICS = ("mA", "accuracy", "precision", "recall", "f1")
# By dataset, test images and attributes.
_TABLE_1 = {
    ("pa100k", 10_000, 26): (76.96, 75.55, 86.99, 83.17, 85.04),
    ("rap", 8_317, 51): (78.68, 68.00, 80.36, 79.82, 80.09),
}


def published_scores(dataset: str, index: Index) -> dict[str, float] | None:
    """The paper's row, if this is a whole benchmark with its published split and attributes."""
    scores = _TABLE_1.get((dataset, len(index.rows("test")), len(index.attributes)))
    return (
        dict(zip(_METRICS, scores, strict=True)) if scores and index.protocol.startswith("as given") else None
    )
