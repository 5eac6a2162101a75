"""The one table of stages. The commands, dvc.yaml, `ablate` and the checks for stale files follow from it."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, is_dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from lgnet.base.files import hash_file
from lgnet.config.settings import Settings
from lgnet.store.dataset_signature import signature
from lgnet.store.starter import model_path

PIPELINE, TRAINER = "lgnet-pipeline", "lgnet-train"
PACKAGES = {PIPELINE: "lgnet_pipeline", TRAINER: "lgnet_trainer"}
NAMED_WEIGHTS = ("auto", "imagenet", "random", "stage1")
ABSENT = "an absent file"
OWN_MODEL = "this dataset's own model"


@dataclass(frozen=True)
class Stage:
    """Its code is `run(workspace, **options)` in the module of its name, in its program's `stages` folder."""

    program: str
    summary: str
    inputs: tuple[str, ...] = ()  # kinds of file
    files: dict[str, str] = field(default_factory=dict)  # by kind. The last kind has the stage's name.
    settings: tuple[str, ...] = ()  # fields of `Settings`, or single keys of one
    options: tuple[str, ...] = ()  # keys of `lgnet.cli.program.OPTIONS`
    model: str = ""  # what reports call the model, if it trains one


# In the order in which they can run.
STAGES = {
    "index": Stage(
        PIPELINE,
        "Check a dataset, and pack its images and labels.",
        files={"images": "images.h5", "index": "index.h5"},
        settings=("dataset",),
    ),
    "proposals": Stage(
        PIPELINE,
        "Compute EdgeBoxes proposals on Dask. Builds the index if there is none.",
        inputs=("images",),
        files={"proposals": "proposals.h5"},
        settings=("proposals",),
        options=("workers", "scheduler", "shard_size"),
    ),
    "maps": Stage(
        TRAINER,
        "Store SigLIP 2's maps of hats, bags and other parts for a sample of the training crops.",
        inputs=("images", "index"),
        files={"maps": "maps.h5"},
        settings=("grounding",),
        options=("device",),
    ),
    "stage1": Stage(
        TRAINER,
        "Train the global branch from the labels and the part maps. Makes the maps if there are none.",
        inputs=("images", "index", "maps"),
        files={"stage1": "stage1.safetensors"},
        settings=("stage1", "seed"),
        options=("device", "compiles"),
        model="Stage 1",
    ),
    "cams": Stage(
        PIPELINE,
        "Store the frozen stage-1 model's boxes and logits.",
        inputs=("images", "index", "stage1"),
        files={"cams": "cams.h5"},
        settings=("cams",),
        options=("device",),
    ),
    "affinity": Stage(
        PIPELINE,
        "Store each attribute's affinity with each proposal.",
        inputs=("proposals", "cams"),
        files={"affinity": "affinity.h5"},
        settings=("affinity",),
    ),
    "stage2": Stage(
        TRAINER,
        "Train the local branch from images, proposals, affinities and stored logits.",
        inputs=("images", "index", "proposals", "stage1", "affinity"),
        files={"stage2": "model.safetensors"},
        settings=("stage2", "seed"),
        options=("device", "compiles"),
        model="LG-Net",
    ),
    "lessons": Stage(
        TRAINER,
        "Store the final model's answers on the training crops and on unlabelled ones, for the student.",
        inputs=("images", "index", "proposals", "stage2"),
        files={"lessons": "lessons.h5"},
        settings=("student.enabled", "student.unlabelled", "student.crops"),
        options=("device",),
    ),
    "student": Stage(
        TRAINER,
        "Distil the final model into one small network. Makes the lessons if there are none.",
        inputs=("images", "index", "stage1", "lessons"),
        files={"student": "student.safetensors"},
        settings=("student", "seed"),
        options=("device", "compiles"),
        model="Student",
    ),
    "evaluate": Stage(
        TRAINER,
        "Score the models that exist, and write metrics.json and report.html.",
        settings=("evaluate",),
        options=("device",),
    ),
}
MODELS = [name for name, stage in STAGES.items() if stage.model]


@dataclass(frozen=True)
class Kind:
    """One kind of stored file."""

    file: str
    stage: str
    inputs: tuple[str, ...]

    @property
    def command(self) -> str:
        return f"{STAGES[self.stage].program} {self.stage}"


KINDS = {
    kind: Kind(file, name, (*stage.inputs, *list(stage.files)[:position]))
    for name, stage in STAGES.items()
    for position, (kind, file) in enumerate(stage.files.items())
}


def with_inputs(kinds: Collection[str]) -> list[str]:
    """These kinds and those that they are made from directly, ancestors first."""
    return [name for name in KINDS if name in kinds or any(name in KINDS[kind].inputs for kind in kinds)]


def downstream(kind: str) -> list[str]:
    """`kind` and every kind made from it."""
    found = [kind]
    for name, other in KINDS.items():
        if set(other.inputs) & set(found):
            found.append(name)
    return found


def settings_of(name: str, settings: Settings, own_models: Collection[Path] = ()) -> dict[str, Any]:
    """The settings that shape a stage and the file of its name, by dotted key.

    A weights or forest file counts by its hash, not its path, and a folder of crops by its signature. A model
    among `own_models` has no lasting hash, as training replaces it.
    """
    values: dict[str, Any] = {}
    for key in STAGES[name].settings if name in STAGES else ():
        value = attrgetter(key)(settings)
        if is_dataclass(value) and not isinstance(value, type):
            values |= {f"{key}.{inner}": _plain(item) for inner, item in asdict(value).items()}
        else:
            values[key] = value
    values.pop("dataset.root", None)  # moving a dataset retrains nothing
    for key, value in values.items():
        if key.endswith((".weights", ".forest")) and value and value not in NAMED_WEIGHTS:
            values[key] = _identity(model_path(value), own_models)
        elif key.endswith(".unlabelled") and value:
            folder = Path(value).expanduser()
            values[key] = "sha256:" + signature(folder) if folder.is_dir() else ABSENT
    return values


def _identity(path: Path, own_models: Collection[Path]) -> str:
    if path.resolve() in own_models:
        return OWN_MODEL
    return "sha256:" + hash_file(path) if path.is_file() else ABSENT


def _plain(value: Any) -> Any:
    """Tuples as lists, which is how they come back from JSON."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
