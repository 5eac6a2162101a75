"""A branch's weights before training: random, ImageNet's, stage 1's, or those of an existing model."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import torch

from lgnet.base.console import note, printable
from lgnet.base.errors import LGNetError
from lgnet.config.settings import Training
from lgnet.datasets.attributes import same_names
from lgnet.modeling.backbones.design import load_state
from lgnet.modeling.global_branch import GlobalBranch
from lgnet.modeling.grounded_branch import GroundedBranch
from lgnet.modeling.local_branch import LocalBranch
from lgnet.modeling.model_file import load_model
from lgnet.store.card import is_model_file, read_model_header
from lgnet.store.index import Index
from lgnet.store.seen import Seen
from lgnet.store.starter import model_path
from lgnet_trainer.losses.weighted import weighting_offset

T = TypeVar("T")
AnyBranch = GlobalBranch | GroundedBranch | LocalBranch
B = TypeVar("B", bound=AnyBranch)


def part_of(settings: Any, kind: type[T]) -> T:
    """The fields of a stage's settings that one of its base classes has."""
    return kind(**{field.name: getattr(settings, field.name) for field in fields(kind)})  # type: ignore[arg-type]


def seen_by(settings: Training, index: Index) -> Seen:
    """The images of this training, and those behind the model that it starts from."""
    seen, donor = index.seen_in_training(settings.train_on), model_path(settings.weights)
    return seen | Seen.of(read_model_header(donor)) if is_model_file(donor) else seen


def new_branch(make: Callable[[str], B], settings: Training, index: Index, stage1: Path | None) -> B:
    """`make` builds the branch round a backbone with the given weights."""
    if settings.weights in ("auto", "stage1") and stage1 is None:
        raise LGNetError(f"stage1.weights cannot be {settings.weights}. Use imagenet, random or a file.")
    donor = stage1 if stage1 and settings.weights == "stage1" else model_path(settings.weights)
    from_model = is_model_file(donor)
    branch = make("random" if from_model else settings.weights)
    residual = settings.residual
    with torch.no_grad():
        for parameter in _classifiers(branch).values():
            parameter.mul_(0 if residual else 0.3)  # a residual starts as stage 1 alone
        if not residual:
            rates = torch.from_numpy(index.positive_rates())
            branch.linear.bias.copy_(rates.logit(0.01) + weighting_offset(rates))
        if from_model:
            _take_over(branch, donor, [] if residual else index.attributes, explain=donor != stage1)
    if settings.weights != "random":
        branch.backbone.freeze(settings.freeze)
    return branch


def _classifiers(branch: AnyBranch) -> dict[str, torch.Tensor]:
    """The parameters with a row for each attribute."""
    shared = ("backbone.", "mapper.")
    return {name: values for name, values in branch.named_parameters() if not name.startswith(shared)}


def _take_over(branch: AnyBranch, path: Path, attributes: list[str], explain: bool) -> None:
    """Copies a model's backbone and part maps, and its classifiers for the attributes of the same name."""
    model = load_model(path)
    donor = (
        model.local_branch if isinstance(branch, LocalBranch) and model.local_branch else model.global_branch
    )
    if donor.branch.backbone != branch.branch.backbone:
        raise LGNetError(f"{path} has the backbone {donor.branch.backbone}. Set `backbone` to the same.")
    load_state(branch.backbone, donor.backbone.state_dict(), path)
    if isinstance(branch, GroundedBranch) != isinstance(donor, GroundedBranch):
        note(f"Starting from the backbone of {path}.")  # their classifiers read different features
        return
    if isinstance(branch, GroundedBranch):
        load_state(branch.mapper, donor.get_submodule("mapper").state_dict(), path)
    shared = same_names(attributes, model.card.attributes)
    theirs = {"average.weight": donor.linear.weight} | dict(donor.named_parameters())
    for name, parameter in _classifiers(branch).items():
        if name in theirs:
            parameter[list(shared)] = theirs[name][list(shared.values())]
    names = [(attributes[row], model.card.attributes[other]) for row, other in shared.items()]
    listed = ", ".join(ours if ours == theirs else f"{ours} (its {theirs})" for ours, theirs in names)
    new = ", ".join(name for row, name in enumerate(attributes) if row not in shared)
    details = f" Matched: {listed or 'none'}. New: {new or 'none'}." if explain else ""
    note(printable(f"Starting from {path}, with its classifiers for {len(shared)} attributes.{details}"))
