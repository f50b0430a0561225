"""What went into a student, to tell whether training again would add anything."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from kb_distill.models.hub import ModelRef
from kb_distill.prompting import STUDENT_FILES, Prompts
from kb_distill.settings import Settings
from kb_distill.store import Store
from kb_distill.versions import checkpoint_folder


@dataclass(frozen=True)
class Recipe:
    method: str  # the base model, its prompt and the options, as JSON
    pairs: list[int]  # ids, of every split

    def checkpoint(self, kb: Path) -> Path:
        digest = hashlib.sha256(json.dumps([self.method, self.pairs]).encode()).hexdigest()
        return checkpoint_folder(kb) / f"{digest[:16]}.pt"

    def extends(self, earlier: "Recipe") -> bool:
        """Whether the earlier student learnt nothing that this one should not know."""
        return self.method == earlier.method and set(earlier.pairs) <= set(self.pairs)


def recipe_for(store: Store, prompts: Prompts, settings: Settings) -> Recipe:
    student = ModelRef(**store.get("student")).key
    options = [settings.alpha, settings.temperature, settings.epochs, settings.seed]
    remembered = [store.get("mask") or "data", bool(store.get("closed_book"))]
    batch = [settings.batch] if (settings.batch or 1) > 1 else []
    fingerprint = prompts.fingerprint(STUDENT_FILES, ["en", "zh"])
    method = json.dumps([student, fingerprint, *options, *remembered, *batch])
    return Recipe(method, [pair.id for pair in store.pairs()])
