"""The watch stage: writes down what each stage uses and DVC cannot see, so that DVC can depend on it."""

from pathlib import Path
from typing import Any

from lgnet.files import write_json
from lgnet.params import load_params, read_params
from lgnet.provenance import FORMAT_VERSION, algorithm_version
from lgnet.stages import KINDS
from lgnet.workspace import Workspace
from lgnet_pipeline.readers import is_demo

FOLDER = Path("data", ".watched")


def watch() -> None:
    """A stage's file has its algorithm version and settings, with the hashes of the files that they name."""
    file = Path("params.yaml")
    for dataset in read_params(file)["datasets"]:
        workspace = Workspace(load_params(file, dataset))
        uses: dict[str, dict[str, Any]] = {"evaluate": {}}
        uses |= {kind.stage: dict(workspace.settings_of(name)) for name, kind in KINDS.items()}
        is_drawn = is_demo(dataset, workspace.settings.dataset)
        uses["index"]["files"] = (
            algorithm_version("demo") if is_drawn else workspace.signature(workspace.root)
        )
        for stage, values in uses.items():
            versions = {"format_version": FORMAT_VERSION, "algorithm": algorithm_version(stage)}
            write_json(FOLDER / dataset / f"{stage}.json", versions | values)
