"""Trained students. Each is a folder that never changes; the store says which one is active."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kb_distill.errors import KBError
from kb_distill.store import Store


@dataclass(frozen=True)
class Version:
    recipe: dict[str, Any]  # the fields of `Recipe`
    student: dict[str, Any]  # name and revision
    teacher: dict[str, Any]
    threshold: float | None  # the least confidence at which the student answers; None for never
    training: dict[str, Any]
    scorecard: dict[str, Any] | None


def version_folder(kb: Path, name: str) -> Path:
    return kb / "versions" / name


def active_version(kb: Path, store: Store) -> tuple[str, Version] | None:
    name = store.get("active_version")
    if name is None:
        return None
    path = version_folder(kb, name) / "version.json"
    try:
        return name, Version(**json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError) as error:
        raise KBError(f"Cannot read {path}: {error}. Restore it from a copy.") from error


def publish(kb: Path, store: Store, draft: Path, version: Version) -> str:
    """Turns a folder with an adapter and its prompts into the next version, and activates it."""
    (draft / "version.json").write_text(json.dumps(asdict(version), indent=2), encoding="utf-8")
    numbers = [int(p.name[1:]) for p in (kb / "versions").glob("v*") if p.name[1:].isdigit()]
    name = f"v{max(numbers, default=0) + 1}"
    (kb / "versions").mkdir(exist_ok=True)
    draft.rename(version_folder(kb, name))
    store.set(active_version=name)
    return name


def new_draft(kb: Path, prompts: dict[str, str]) -> Path:
    """A folder for the next version, with the prompts that its student is trained on."""
    draft = kb / "version-in-progress"
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "prompts").mkdir(parents=True)
    for name, text in prompts.items():
        (draft / "prompts" / name).write_text(text, encoding="utf-8")
    return draft
