"""Whether a stored file still fits the settings, the installed code and a stage's other inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lgnet.store.provenance import Header, algorithm_version
from lgnet.store.stages import ABSENT, KINDS, OWN_MODEL, downstream


@dataclass(frozen=True)
class Verdict:
    stale: str = ""  # how the file was made, if that rules it out
    redo: list[str] = field(default_factory=list)  # the kinds to make again then
    carried: dict[str, Any] = field(default_factory=dict)  # earlier `--set` values that the file brings along


def judge(
    header: Header,
    wanted: Callable[[str], dict[str, Any]],
    is_set: Callable[[str], bool],
    others: Sequence[Header],
) -> Verdict:
    """`wanted` gives a kind's present settings, and `is_set` says whether this command's `--set` gave a key.

    A setting may differ in one case only: a `--set` made it so, and this command does not say otherwise.
    """
    carried = {}
    for kind, step in header.lineage.items():
        redo = [name for name in downstream(kind) if name in header.lineage]
        if step.algorithm != algorithm_version(KINDS[kind].stage):
            return Verdict(f"with another version of the {KINDS[kind].stage} stage", redo)
        for key, now in wanted(kind).items():
            then = step.settings.get(key, now)
            if _same(then, now):
                continue
            if key not in step.overridden or is_set(key):
                return Verdict(f"with {key}={then}, which is now {now}", redo)
            carried[key] = then
        for other in others:
            if other.lineage.get(kind, step).fingerprint != step.fingerprint:
                than = "" if other.kind == kind else f" than {KINDS[other.kind].file} was"
                redo = [name for name in downstream(kind)[1:] if name in header.lineage | other.lineage]
                return Verdict(f"from another {KINDS[kind].file}{than}", redo)
    return Verdict(carried=carried)


def _same(then: Any, now: Any) -> bool:
    # Later stages do without a weights or forest file, so it need not come along to another machine.
    return then == now or (now in (ABSENT, OWN_MODEL) and str(then).startswith("sha256:"))
