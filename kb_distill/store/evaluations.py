"""Keeps each version's latest evaluation in the knowledge base."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kb_distill.core.errors import KBError
from kb_distill.store import Store
from kb_distill.store.schema import upgraded_evaluation


def evaluation_folder(kb: Path) -> Path:
    """Its files quote the documents."""
    return kb / "evaluations"


def state_of(store: Store) -> str:
    """Changes with the text that is searched, and with the test pairs."""
    tests = [pair.id for pair in store.pairs() if pair.split == "test"]
    state = [[chunk.digest for chunk in store.chunks()], tests, asdict(store.state.embedder)]
    return hashlib.sha256(json.dumps(state).encode()).hexdigest()[:16]


def save_evaluation(kb: Path, evaluation: dict[str, Any]) -> None:
    path = _path(kb, evaluation["version"])
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(evaluation), encoding="utf-8")
    partial.replace(path)


def load_evaluation(kb: Path, version: str) -> dict[str, Any] | None:
    path = _path(kb, version)
    try:
        return upgraded_evaluation(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError) as error:
        raise KBError(f"Cannot read {path}: {error}. Run `kb-distill eval` again.") from error


def _path(kb: Path, version: str) -> Path:
    return evaluation_folder(kb) / f"{version}.json"
