"""The roles that models play in a knowledge base, and which model has each.

An ensemble's further teachers have the roles "teacher 2", "teacher 3" and so on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from kb_distill.models.hub import ModelRef
from kb_distill.store import Store


def distils(role: str) -> bool:
    return role == "student" or role.startswith("teacher")


def as_teachers(refs: Sequence[ModelRef]) -> dict[str, ModelRef]:
    return {f"teacher {n}".removesuffix(" 1"): ref for n, ref in enumerate(refs, 1)}


def stored_teachers(store: Store) -> list[ModelRef]:
    stored = [store.get("teacher"), *(store.get("further_teachers") or [])]
    return [ModelRef(**ref) for ref in stored if ref]


def remember(store: Store, models: Mapping[str, ModelRef]) -> None:
    refs = {role: asdict(ref) for role, ref in models.items()}
    further = [refs.pop(role) for role in models if role.startswith("teacher ")]
    store.set(further_teachers=further, **refs)
