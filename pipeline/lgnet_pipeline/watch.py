"""The watch stage: writes down what each stage uses and DVC cannot see, so that DVC can depend on it."""

from pathlib import Path
from typing import Any

from lgnet.base.files import write_json
from lgnet.config.params import load_params, read_params
from lgnet.datasets.readers import is_demo
from lgnet.store.provenance import FORMAT_VERSION, algorithm_version
from lgnet.store.stages import STAGES
from lgnet.store.workspace import Workspace
from lgnet_pipeline.starter_files import WATCHED


def watch() -> None:
    """A stage's file has its algorithm version and settings, with the hashes of the files that they name."""
    file = Path("params.yaml")
    for dataset in read_params(file)["datasets"]:
        workspace = Workspace(load_params(file, dataset))
        is_drawn = is_demo(dataset, workspace.settings.dataset)
        for stage in STAGES:
            uses: dict[str, Any] = {"format_version": FORMAT_VERSION, "algorithm": algorithm_version(stage)}
            uses |= workspace.settings_of(stage)
            if stage == "index":
                uses["files"] = algorithm_version("demo") if is_drawn else workspace.signature(workspace.root)
            write_json(Path(WATCHED, dataset, f"{stage}.json"), uses)
