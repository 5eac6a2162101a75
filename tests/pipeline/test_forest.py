import json

import numpy as np
import pytest

from lgnet import LGNetError, Predictor
from lgnet.store.hdf5 import Artefact
from support import run, run_stages

# One tree of three nodes: a patch with a strong gradient at its centre gets an edge there.
FOREST = {
    "options": {
        "stride": 2,
        "shrinkNumber": 2,
        "patchSize": 32,
        "patchInnerSize": 16,
        "numberOfGradientOrientations": 4,
        "gradientSmoothingRadius": 0,
        "regFeatureSmoothingRadius": 2,
        "ssFeatureSmoothingRadius": 8,
        "gradientNormalizationRadius": 4,
        "selfsimilarityGridSize": 5,
        "numberOfTrees": 1,
        "numberOfTreesToEvaluate": 1,
    },
    "childs": [[2, 0, 0]],
    "featureIds": [[3 * 256 + 8 * 16 + 8, 0, 0]],
    "thresholds": [[0.3, 0, 0]],
    "edgeBoundaries": [[0, 0, 0, 64]],
    "edgeBins": [[16 * y + x for y in range(7, 9) for x in range(7, 9)] * 16],
}


def test_a_forest_serves_workers_and_prediction_and_is_known_by_its_hash(workspace, finished):
    forest = workspace / "forest.json"
    forest.write_text(json.dumps(FOREST))
    run_stages(workspace, "--set=proposals.forest=forest.json", start="proposals", stop="stage2")
    ours, default = (
        Artefact(folder / "data/own/proposals.h5").read("boxes") for folder in (workspace, finished)
    )
    assert ours.any()
    assert not np.array_equal(ours, default)

    model = workspace / "data/own/model.safetensors"
    live = Predictor(model, forest=forest).prepare(workspace / "raw/05.png").inputs["proposals"]
    assert np.array_equal(live, ours[5])
    forest.write_text(json.dumps(FOREST | {"thresholds": [[0.5, 0, 0]]}))
    for wrong in (None, forest):
        with pytest.raises(LGNetError, match="needs the structured forest"):
            Predictor(model, forest=wrong)
    assert (
        "proposals.forest"
        in run(workspace, "lgnet-train", "evaluate", "--set=proposals.forest=forest.json", fails=True).output
    )
    forest.unlink()
    run(workspace, "lgnet-train", "evaluate", "--set=proposals.forest=forest.json")
