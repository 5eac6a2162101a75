"""Finds a stage's inputs, refuses stale ones, and runs the stage unless its result exists already."""

import json
import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lgnet.base.console import note
from lgnet.base.errors import LGNetError
from lgnet.base.files import copy, git_ignore, hash_values, write_json
from lgnet.config.params import Params, check_name
from lgnet.store.card import read_model_header, read_tensors
from lgnet.store.dataset_signature import signature
from lgnet.store.freshness import judge
from lgnet.store.hdf5 import Artefact
from lgnet.store.kept_models import keep, kept_copies
from lgnet.store.provenance import FORMAT_VERSION, Header, Step, algorithm_version
from lgnet.store.stages import KINDS, MODELS, settings_of, with_inputs


class ChangedDataset(LGNetError):
    """The index is out of date, and the present settings are enough to make it again."""


@dataclass(frozen=True)
class Source:
    """A stored file that has passed the checks."""

    path: Path
    header: Header
    remedy: str
    carried: dict[str, Any] = field(default_factory=dict)  # earlier `--set` values that it brings along

    def open(self) -> Artefact:
        return Artefact(self.path, self.remedy)


@dataclass(frozen=True)
class Job:
    inputs: dict[str, Source]
    output: Path
    header: Header
    work: Path  # for resuming: only this recipe ever sees it, and DVC leaves it alone


class Workspace:
    """One dataset's files below the current folder, as one run sees them."""

    def __init__(self, params: Params, run: str | None = None, force: bool = False) -> None:
        self.dataset = params.dataset
        self.settings = params.settings
        self.root = params.root
        self._overridden = params.overridden
        self._force = force
        self.base = Path("data", self.dataset)
        suffix = Path("runs", check_name(run, "run")) if run else Path()
        self.folder = self.base / suffix
        self.reports = Path("reports", self.dataset) / suffix
        self._overrides = params.overrides
        self._place = f"--dataset {self.dataset}" + (f" --run {run}" if run else "")
        self.models = [self.folder / KINDS[kind].file for kind in MODELS]
        own = {
            (folder / model.name).resolve() for folder in (self.base, self.folder) for model in self.models
        }
        self.settings_of = cache(lambda kind: settings_of(kind, self.settings, own))
        ours = (self.base, self.base / "work", self.base / "runs", Path("reports"))
        # None where the dataset is not on this machine.
        self.signature = cache(lambda root: signature(root, ours) if root.is_dir() else None)

    def has(self, kind: str) -> bool:
        """Whether this run or the base folder has such a file, up to date or not."""
        return any(path.parent in (self.folder, self.base) for path in self._candidates(kind))

    def is_fresh(self, kind: str) -> bool:
        """Whether such a file exists, and agrees with the settings and with its own inputs."""
        try:
            return bool(self.inputs(with_inputs([kind])))
        except LGNetError:
            return False

    def inputs(self, kinds: Iterable[str]) -> dict[str, Source]:
        """The given files, which agree with the settings and with each other. List ancestors first."""
        found: dict[str, Source] = {}
        for kind in kinds:
            found[kind] = self._find(kind, found)
        return found

    def job(self, kind: str, inputs: dict[str, Source]) -> Job:
        settings = settings_of(kind, self.settings)
        algorithm = algorithm_version(KINDS[kind].stage)
        fingerprints = {name: source.header.step.fingerprint for name, source in inputs.items()}
        recipe = hash_values(kind, algorithm, settings, fingerprints)
        overridden = [key for key in settings if self._is_overridden(key)]
        lineage = {name: step for source in inputs.values() for name, step in source.header.lineage.items()}
        header = Header(kind, lineage | {kind: Step(algorithm, settings, overridden, recipe)}, {})
        return Job(inputs, self.folder / KINDS[kind].file, header, self.folder / "work" / kind / recipe)

    def run(self, kind: str, build: Callable[[Job], None], leader: bool = True) -> None:
        """Calls `build` unless a file of the same recipe exists. Of several processes, one is the leader."""
        job = self.job(kind, self.inputs(KINDS[kind].inputs))
        existing = None if self._force else self._reusable(job)
        if not leader:
            if existing is None:
                build(job)
            return
        with self.exclusive(kind):
            if existing is not None:
                if existing != job.output:
                    self._take_over(existing, job.output)
                if existing in kept_copies(job.output):
                    note(f"{kind}: restored {job.output} from {existing}")
                else:
                    note(f"{kind}: {existing} is up to date.")
                return
            carried = {key: value for source in job.inputs.values() for key, value in source.carried.items()}
            if carried:
                note("Using files made with " + ", ".join(f"{key}={value}" for key, value in carried.items()))
            job.work.mkdir(parents=True, exist_ok=True)
            keep(job.output)
            build(job)
            if self.folder == self.base and "DVC_STAGE" not in os.environ:
                keep(job.output)  # DVC has no copy of this one, and may put another in its place
            shutil.rmtree(job.work.parent)
            note(f"{kind}: wrote {job.output}")

    @contextmanager
    def exclusive(self, kind: str) -> Iterator[None]:
        """Keeps other processes from making the same file, and clears what a killed one left."""
        (self.folder / "work").mkdir(parents=True, exist_ok=True)
        git_ignore(self.base, ["*"])  # it holds the images, whatever the workspace's own .gitignore says
        lock = FileLock(self.folder / "work" / f"{kind}.lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise LGNetError(
                f"Another process is writing {self.folder / KINDS[kind].file}. Wait for it, or use --run."
            ) from None
        try:
            for partial in self.folder.glob(f".{KINDS[kind].file}.*.partial"):
                partial.unlink()
            yield
        finally:
            lock.release()

    def source(self, kind: str, path: Path) -> Source:
        remedy = f"Rebuild it with `{self._command(kind)} --force`."
        try:
            header = Artefact(path).header if path.suffix == ".h5" else read_model_header(path)
        except LGNetError as error:
            raise LGNetError(f"{error} {remedy}") from None
        if header.kind != kind:
            raise LGNetError(f"{path} holds {header.kind}, not {kind}. {remedy}")
        return Source(path, header, remedy)

    def record_root(self, index: Source) -> None:
        """This stands beside the index and not in it, so that a moved dataset gives the same file."""
        record = {
            "format_version": FORMAT_VERSION,
            "index": index.header.step.fingerprint,
            "root": str(self.root),
            "signature": self.signature(self.root),
            "overrides": [option for option in self._overrides if option.startswith("dataset")],
        }
        write_json(index.path.parent / "work" / "root.json", record)

    def _command(self, kind: str, earlier: Iterable[str] = ()) -> str:
        """The command line that makes this kind of file as this run wants it."""
        options = dict.fromkeys(f"--set {shlex.quote(option)}" for option in (*earlier, *self._overrides))
        return " ".join([KINDS[kind].command, self._place, *options])

    def _take_over(self, existing: Path, output: Path) -> None:
        keep(output)
        output.unlink(missing_ok=True)  # it would hide the file that is reused
        if existing in kept_copies(output):
            copy(existing, output)
        elif existing.parent != self.base:  # so that this run's `--set` options carry on
            try:
                os.link(existing, output)
            except OSError:  # FAT and some network drives have no hard links
                copy(existing, output)

    def _candidates(self, kind: str) -> list[Path]:
        folders = [self.folder]
        if self.folder != self.base:
            folders += [self.base, *sorted(self.base.glob("runs/*"))]
        paths = (folder / KINDS[kind].file for folder in dict.fromkeys(folders))
        return [path for path in paths if path.is_file()]

    def _reusable(self, job: Job) -> Path | None:
        kept = kept_copies(job.output) if job.output.exists() else []  # deleting a model asks for a new one
        for path in [*self._candidates(job.header.kind), *kept]:
            try:
                header = self.source(job.header.kind, path).header
                if header.step.recipe == job.header.step.recipe:
                    if path.suffix != ".h5":
                        read_tensors(path, header)
                    return path
            except LGNetError:
                continue  # a damaged file is simply made again
        return None

    def _find(self, kind: str, chosen: dict[str, Source]) -> Source:
        """The run's own file, or else an exact match, or else the base folder's with its `--set`."""
        fallback, objections = None, []
        for path in self._candidates(kind):
            try:
                source = self._checked(kind, path, chosen)
            except LGNetError as error:
                if path.parent in (self.folder, self.base):
                    objections.append(error)
                continue
            if path.parent == self.folder or not source.carried:
                return source
            if path.parent == self.base:
                fallback = source
        if fallback:
            return fallback
        missing = LGNetError(f"There is no {self.folder / KINDS[kind].file}. Run `{self._command(kind)}`.")
        raise next(iter(objections), missing)

    def _checked(self, kind: str, path: Path, chosen: dict[str, Source]) -> Source:
        source, others = self.source(kind, path), [other.header for other in chosen.values()]
        verdict = judge(source.header, self.settings_of, self._is_overridden, others)
        if verdict.stale:
            steps = ", then ".join(dict.fromkeys(f"`{self._command(name)}`" for name in verdict.redo))
            raise LGNetError(f"{path} was made {verdict.stale}. Run {steps}.")
        if kind == "index":
            self._check_root(source)
        return replace(source, carried=verdict.carried)

    def _check_root(self, index: Source) -> None:
        record = index.path.parent / "work" / "root.json"
        made = json.loads(record.read_bytes()) if record.exists() else {}
        if made.get("index") != index.header.step.fingerprint:
            return
        root, earlier = Path(made["root"]), made.get("overrides", [])
        if self.settings.dataset.root and root.resolve() != self.root.resolve():
            remedy = f"Run `{self._command('index')}`."
            raise LGNetError(f"{index.path} was made from {root}, and the root is now {self.root}. {remedy}")
        now = self.signature(root)
        if now and made.get("signature") not in (None, now):
            message = f"The labels or images in {root} have changed. Run `{self._command('index', earlier)}`."
            raise LGNetError(message) if set(earlier) - set(self._overrides) else ChangedDataset(message)

    def _is_overridden(self, key: str) -> bool:
        by_preset = "preset" in self._overridden and key != "seed" and not key.startswith("dataset.")
        return by_preset or key in self._overridden
