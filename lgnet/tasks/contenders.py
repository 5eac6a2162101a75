"""What `lgnet evaluate` can score: a model, or the saved predictions of any method."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from lgnet.base.console import counted, progress
from lgnet.base.errors import ImageError, LGNetError
from lgnet.datasets.image_names import ImageFolder
from lgnet.evaluation.summary import Results
from lgnet.inference.prediction_files import read_records
from lgnet.inference.predictor import Predictor
from lgnet.store.seen import Seen
from lgnet.vision.crops import open_crops


class Model:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.attributes, self.seen = predictor.attributes, Seen.of(predictor.runtime.header)

    def results(self, root: Path, names: list[str]) -> Results:
        """Still without labels."""
        with progress("evaluate", len(names)) as bar:
            images = open_crops(root, counted(names, bar))
            probabilities = self._predictor.probabilities(images)
        return Results.decided(self._predictor.card, np.empty(0), probabilities)


class SavedPredictions:
    def __init__(self, path: Path) -> None:
        self._path = path
        first = next(read_records(path), None)
        if first is None:
            raise LGNetError(f"{path} holds no predictions.")
        nothing = np.empty(0, np.uint64)
        self.attributes, self.seen = list(first[1].attributes), Seen(nothing, nothing, complete=False)

    def results(self, root: Path, names: list[str]) -> Results:
        """Still without labels. Predictions for other images are passed over."""
        folder, rows = ImageFolder(root), {name: row for row, name in enumerate(names)}
        probabilities = np.full((len(names), len(self.attributes)), np.nan)
        present = np.zeros(probabilities.shape, bool)
        for image, prediction in read_records(self._path):
            if (row := rows.get(_resolve(folder, image))) is None:
                continue
            if missing := set(self.attributes) - prediction.attributes.keys():
                raise LGNetError(f"{self._path} has no '{min(missing)}' for {image}.")
            values = [prediction[name].probability for name in self.attributes]
            if not np.isnan(probabilities[row, 0]) and values != probabilities[row].tolist():
                raise LGNetError(f"{self._path} has two different predictions for {image}.")
            probabilities[row], present[row] = values, [prediction[name].present for name in self.attributes]
        if len(lacking := np.flatnonzero(np.isnan(probabilities[:, 0]))):
            raise LGNetError(
                f"{self._path} has no prediction for {len(lacking):,} of the {len(names):,} images to score, "
                f"such as {names[lacking[0]]}. Predict them too, or choose another --split."
            )
        thresholds = [None for _ in self.attributes]
        return Results(self.attributes, np.empty(0), probabilities, thresholds, present, probabilities >= 0.5)


Contender = Model | SavedPredictions


def _resolve(folder: ImageFolder, image: str) -> str:
    """A path may count from here, from the root, or from a folder above the root on another machine."""
    for name in (*([os.path.abspath(image)] if os.path.isfile(image) else []), image, f"/{image}"):
        with suppress(ImageError):
            return folder.resolve(name)
    return ""
