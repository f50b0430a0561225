"""Trained students. Each is a folder that never changes; the store says which one is active."""

import json
import shutil
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from kb_distill.errors import KBError
from kb_distill.store import Store

CLOSED_BOOK = "closed-book"  # the folder, inside a version's, of its adapter that needs no passage
_DRAFT, _CHECKPOINTS, _CACHE = "version-in-progress", "checkpoints", "cache"


@dataclass(frozen=True)
class Version:
    """The fields with defaults are missing from versions of format 1."""

    recipe: dict[str, Any]  # the fields of `Recipe`
    student: dict[str, Any]  # name and revision
    teacher: dict[str, Any]
    threshold: float | None  # the least confidence at which the student answers; None for never
    training: dict[str, Any]
    scorecard: dict[str, Any] | None
    calibration: dict[str, Any] = field(default_factory=dict)  # the fields of `Calibration`
    documents: list[int] | None = None  # the ids of those that it saw; None for possibly any
    licences: dict[str, str] = field(default_factory=dict)  # by role
    created: str | None = None

    def saw(self, documents: Collection[int]) -> bool:
        return bool(documents) and (
            self.documents is None or bool({*documents} & {*self.documents})
        )


def version_folder(kb: Path, name: str) -> Path:
    return kb / "versions" / name


def cache_folder(kb: Path, name: str) -> Path:
    """Where a version's merged and quantised weights are kept."""
    return kb / _CACHE / name


def checkpoint_folder(kb: Path) -> Path:
    return kb / _CHECKPOINTS


def version_names(store: Store) -> list[str]:
    """Oldest first. A folder beyond the store's count is from an ingest that was killed."""
    names = (f"v{number}" for number in range(1, (store.get("last_version") or 0) + 1))
    return [name for name in names if version_folder(store.folder, name).is_dir()]


def read_version(kb: Path, name: str) -> Version:
    path = version_folder(kb, name) / "version.json"
    try:
        return Version(**json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise KBError(f"Cannot read {path}: {error}. Restore it from a copy.") from error


def find_version(store: Store, name: str | None) -> tuple[str, Version]:
    """The version that a user means by `v3` or `3`, or the active one for None."""
    names = version_names(store)
    found = store.get("active_version") if name is None else f"v{name.lower().removeprefix('v')}"
    if found is None or not names:
        raise KBError(
            "No student has been trained yet. Run `kb-distill ingest PATH` without --index-only."
        )
    if found not in names:
        raise KBError(f"There is no version {name or found}. Choose one of {', '.join(names)}.")
    return found, read_version(store.folder, found)


def active_version(store: Store) -> tuple[str, Version] | None:
    name = store.get("active_version")
    return (name, read_version(store.folder, name)) if name else None


def is_outdated(store: Store, version: Version) -> bool:
    """Whether it learnt from pairs that have since been removed, edited or rejected."""
    return not store.standing_pairs().keys() >= set(version.recipe["pairs"])


def trained_chunks(store: Store, version: Version) -> set[int]:
    """Its held-out chunks aside, but counting those that any labeller has since had trained on."""
    standing = store.standing_pairs()
    seen = {standing[pair][1] for pair in version.recipe["pairs"] if pair in standing}
    return seen & {chunk for _, chunk, split in standing.values() if split == "train"}


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def new_draft(kb: Path) -> Path:
    """An empty place for the next version."""
    shutil.rmtree(kb / _DRAFT, ignore_errors=True)
    shutil.rmtree(cache_folder(kb, _DRAFT), ignore_errors=True)
    return kb / _DRAFT


def publish(store: Store, draft: Path, version: Version, *, active: bool) -> str:
    """Turns a folder with an adapter and its prompts into the next version."""
    (draft / "version.json").write_text(json.dumps(asdict(version), indent=2), encoding="utf-8")
    number = (store.get("last_version") or 0) + 1
    name = f"v{number}"
    folder = version_folder(store.folder, name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(exist_ok=True)
    draft.rename(folder)
    with store.transaction():
        store.set(last_version=number)
        if active:
            activate(store, name)
    # Converted weights are twenty times an adapter's size, so only the newest are kept ready.
    for cache in (store.folder / _CACHE).glob("*"):
        if cache.name == _DRAFT and active:
            shutil.rmtree(cache_folder(store.folder, name), ignore_errors=True)
            cache.rename(cache_folder(store.folder, name))
        elif cache.name != store.get("active_version"):
            shutil.rmtree(cache, ignore_errors=True)
    return name


def activate(store: Store, name: str) -> None:
    with store.transaction():
        if (active := store.get("active_version")) != name:
            earlier = [*(store.get("were_active") or []), *([active] if active else [])]
            store.set(active_version=name, were_active=earlier)


def roll_back(store: Store) -> str:
    """Activates the version that was active before this one, or else the next older one."""
    with store.transaction():
        active, _ = find_version(store, None)
        names = version_names(store)
        history = [name for name in store.get("were_active") or [] if name in {*names} - {active}]
        if not (earlier := history or names[: names.index(active)]):
            raise KBError(f"There is no version before {active}. See `kb-distill versions`.")
        store.set(active_version=earlier[-1], were_active=history[:-1])
    return earlier[-1]


def purge(store: Store, documents: Collection[int]) -> list[str]:
    """Deletes every version that saw these documents, and unfinished ones. Returns their names."""
    kb, names = store.folder, version_names(store)
    doomed = [name for name in names if read_version(kb, name).saw(documents)]
    if store.get("active_version") in doomed:
        spared = [name for name in store.get("were_active") or [] if name in {*names} - {*doomed}]
        store.set(active_version=spared[-1] if spared else None, were_active=spared[:-1])
    unpublished = f"v{(store.get('last_version') or 0) + 1}"
    for name in [*doomed, unpublished]:
        shutil.rmtree(cache_folder(kb, name), ignore_errors=True)
        if version_folder(kb, name).exists():
            # Renamed first, so that a kill leaves no half of a version in place.
            version_folder(kb, name).rename(new_draft(kb))
    new_draft(kb)
    shutil.rmtree(checkpoint_folder(kb), ignore_errors=True)
    return doomed
