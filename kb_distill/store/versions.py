"""Trained students. Each is a folder that never changes; the store says which one is active.

While none is, the starter stands in: a version like any other, which has seen no document.
"""

import hashlib
import json
import math
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

import msgspec

from kb_distill.core.errors import KBError
from kb_distill.core.policy import Policy
from kb_distill.core.results import Scorecard
from kb_distill.core.settings import Settings
from kb_distill.models.hub import ModelRef
from kb_distill.store import Store
from kb_distill.store.schema import upgraded_version
from kb_distill.text.prompting import STUDENT_FILES, Prompts

STARTER = "starter"
CLOSED_BOOK = "closed-book"  # the folder, inside a version's, of its adapter that needs no passage
RECALL_PASSES = 3  # times the epochs, for that adapter: a fact takes more repetition than a skill
_SHIPPED = Path(__file__).parents[1] / STARTER
_RECORD = "version.json"
_DRAFT, _CHECKPOINTS, _CACHE = "version-in-progress", "checkpoints", "cache"


@dataclass(frozen=True)
class Recipe:
    """What went into a student, to tell whether training again would add anything."""

    method: str  # the base model, its prompt and the options, as JSON
    pairs: list[int]  # ids, of every split

    @classmethod
    def of(cls, store: Store, prompts: Prompts, settings: Settings) -> Recipe:
        state, fingerprint = store.state, prompts.fingerprint(STUDENT_FILES, ["en", "zh"])
        options = [settings.alpha, settings.temperature, settings.epochs, settings.seed]
        begun = [found[1].recipe.method] if (found := starter(store)) else []
        batch = [settings.batch] if (settings.batch or 1) > 1 else []
        method = [state.student.key, fingerprint, *options, state.mask, state.closed_book, *batch]
        return cls(json.dumps(method + begun), [pair.id for pair in store.pairs()])

    def checkpoint(self, kb: Path) -> Path:
        digest = hashlib.sha256(json.dumps([self.method, self.pairs]).encode()).hexdigest()
        return checkpoint_folder(kb) / f"{digest[:16]}.pt"

    def extends(self, earlier: Recipe) -> bool:
        """Whether the earlier student learnt nothing that this one should not know."""
        return self.method == earlier.method and set(earlier.pairs) <= set(self.pairs)


class Training(TypedDict, total=False):
    examples: int
    soft_examples: int
    epochs: float  # that were really done
    alpha: float
    temperature: float
    losses: list[float]
    mask: str
    closed_book: Training
    further_teachers: list[ModelRef]


@dataclass(frozen=True)
class Calibration:
    source: str  # "pairs", "questions" for the user's, or "public" for a starter's
    questions: int
    shift: float = 0.0
    threshold: float | None = None
    share: float = 0.0  # of the questions, in percent, whose answers reach the threshold
    error: float | None = None  # of those answers, in percent
    error_interval: tuple[float, float] | None = None
    max_error: float | None = None
    reason: str | None = None  # why there is no threshold
    confidence: float | None = None  # the student's mean, which drift is measured against


@dataclass(frozen=True)
class Version:
    recipe: Recipe
    student: ModelRef
    teacher: ModelRef
    threshold: float | None  # the least confidence at which the student answers; None for never
    training: Training
    scorecard: Scorecard | None
    calibration: Calibration
    policy: Policy
    documents: list[int]  # the ids of those that it saw
    licences: dict[str, str]  # by role
    created: str | None

    @property
    def teachers(self) -> list[ModelRef]:
        return [
            ref for ref in (self.teacher, *self.training.get("further_teachers", [])) if ref.name
        ]

    @property
    def max_error(self) -> float | None:
        return self.calibration.max_error

    def is_finished(self, epochs: int) -> bool:
        recalling = self.training.get("closed_book", {}).get("epochs", math.inf)
        return min(self.training["epochs"], recalling / RECALL_PASSES) >= epochs

    def held_to(self, max_error: float | None) -> Version:
        """Without its threshold, unless that was proved to meet the bound."""
        if max_error is None or (self.max_error or 1) <= max_error:
            return self
        reason = f"it was not calibrated for --max-error {max_error:g}. Run `kb-distill calibrate`"
        found = replace(self.calibration, threshold=None, reason=reason)
        return replace(self, threshold=None, calibration=found)

    def saw(self, documents: Collection[int]) -> bool:
        return bool({*documents} & {*self.documents})


def version_folder(kb: Path, name: str) -> Path:
    if name == STARTER:
        return kb / STARTER if (kb / STARTER).is_dir() else _SHIPPED
    return kb / "versions" / name


def cache_folder(kb: Path, name: str) -> Path:
    """Where a version's merged and quantised weights are kept."""
    return kb / _CACHE / name


def checkpoint_folder(kb: Path) -> Path:
    return kb / _CHECKPOINTS


def version_names(store: Store) -> list[str]:
    """Oldest first. A folder beyond the store's count is from an ingest that was killed."""
    names = (f"v{number}" for number in range(1, store.state.last_version + 1))
    return [name for name in names if version_folder(store.folder, name).is_dir()]


def read_version(store: Store, name: str) -> Version:
    """As it would answer now: promoting a version does not get round the user's bound."""

    def every_document() -> list[int]:
        return [*(document.id for document in store.documents()), *store.state.removed]

    record = _read_record(version_folder(store.folder, name), every_document)
    return record.held_to(store.state.max_error)


def shipped_starter() -> Version:
    return _read_record(_SHIPPED, list)


def _read_record(folder: Path, every_document: Callable[[], list[int]]) -> Version:
    path = folder / _RECORD
    try:
        return msgspec.convert(
            upgraded_version(json.loads(path.read_bytes()), every_document), Version
        )
    except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise KBError(f"Cannot read {path}: {error}. Restore it from a copy.") from error


def write_record(folder: Path, version: Version) -> None:
    (folder / _RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(version)) + b"\n")


def latest_of(store: Store, recipe: Recipe) -> tuple[str, Version] | None:
    every = ((name, read_version(store, name)) for name in reversed(version_names(store)))
    return next((named for named in every if named[1].recipe == recipe), None)


def starter(store: Store) -> tuple[str, Version] | None:
    """The one in the knowledge base's folder `starter`, else ours, if it is for this student."""
    state, version = store.state, read_version(store, STARTER)
    foreign = version_folder(store.folder, STARTER) == _SHIPPED and state.language != "en"
    if foreign or version.student.name != state.student.name:
        return None
    return STARTER, replace(version, student=state.student)


def starter_folder(store: Store) -> Path | None:
    return version_folder(store.folder, STARTER) if starter(store) else None


def active_version(store: Store) -> tuple[str, Version] | None:
    name = store.state.active_version
    return (name, read_version(store, name)) if name else starter(store)


def find_version(store: Store, name: str | None) -> tuple[str, Version]:
    """The version that a user means by `v3`, `3` or `starter`, or the active one for None."""
    names, first = version_names(store), starter(store)
    if found := active_version(store) if name is None else name.lower() == STARTER and first:
        return found
    if name is None or not (names or first):
        raise KBError(
            "No student has been trained yet. Run `kb-distill ingest PATH` without --index-only."
        )
    if (numbered := f"v{name.lower().removeprefix('v')}") not in names:
        choices = ", ".join([STARTER] * bool(first) + names)
        raise KBError(f"There is no version {name}. Choose one of {choices}.")
    return numbered, read_version(store, numbered)


def is_outdated(store: Store, version: Version) -> bool:
    """Whether it learnt from pairs that have since been removed, edited or rejected."""
    return not store.standing_pairs().keys() >= set(version.recipe.pairs)


def trained_chunks(store: Store, version: Version) -> set[int]:
    """Its held-out chunks aside, but counting those that any labeller has since had trained on."""
    standing = store.standing_pairs()
    seen = {standing[pair][1] for pair in version.recipe.pairs if pair in standing}
    return seen & {chunk for _, chunk, split in standing.values() if split == "train"}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def new_draft(kb: Path) -> Path:
    """An empty place for the next version."""
    shutil.rmtree(kb / _DRAFT, ignore_errors=True)
    shutil.rmtree(cache_folder(kb, _DRAFT), ignore_errors=True)
    return kb / _DRAFT


def publish(store: Store, draft: Path, version: Version, *, active: bool) -> str:
    """Turns a folder with an adapter and its prompts into the next version."""
    write_record(draft, version)
    number = store.state.last_version + 1
    name = f"v{number}"
    folder = version_folder(store.folder, name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(exist_ok=True)
    draft.rename(folder)
    with store.transaction():
        store.update(last_version=number)
        if active:
            activate(store, name)
    # Converted weights are twenty times an adapter's size, so only the newest are kept ready.
    for cache in (store.folder / _CACHE).glob("*"):
        if cache.name == _DRAFT and active:
            shutil.rmtree(cache_folder(store.folder, name), ignore_errors=True)
            cache.rename(cache_folder(store.folder, name))
        elif cache.name != (store.state.active_version or STARTER):
            shutil.rmtree(cache, ignore_errors=True)
    return name


def activate(store: Store, name: str) -> None:
    with store.transaction():
        if (active := store.state.active_version or STARTER) != name:
            _switch(store, [*store.state.were_active, active, name])


def roll_back(store: Store) -> str:
    """Activates the version that was active before this one, or else the next older one."""
    with store.transaction():
        active, _ = find_version(store, None)
        names = [STARTER] * bool(starter(store)) + version_names(store)
        history = [name for name in store.state.were_active if name in {*names} - {active}]
        if not (earlier := history or names[: names.index(active)][-1:]):
            raise KBError(f"There is no version before {active}. See `kb-distill versions`.")
        _switch(store, earlier)
    return earlier[-1]


def _switch(store: Store, history: list[str]) -> None:
    """Makes the last of these active."""
    *earlier, name = history or [STARTER]
    store.update(active_version=None if name == STARTER else name, were_active=earlier)


def purge(store: Store, documents: Collection[int]) -> list[str]:
    """Deletes every version that saw these documents, and unfinished ones. Returns their names."""
    kb, names = store.folder, version_names(store)
    doomed = [name for name in names if read_version(store, name).saw(documents)]
    if store.state.active_version in doomed:
        spared = {STARTER, *names} - {*doomed}
        _switch(store, [name for name in store.state.were_active if name in spared])
    unpublished = f"v{store.state.last_version + 1}"
    for name in [*doomed, unpublished]:
        shutil.rmtree(cache_folder(kb, name), ignore_errors=True)
        if version_folder(kb, name).exists():
            # Renamed first, so that a kill leaves no half of a version in place.
            version_folder(kb, name).rename(new_draft(kb))
    new_draft(kb)
    shutil.rmtree(checkpoint_folder(kb), ignore_errors=True)
    return doomed
