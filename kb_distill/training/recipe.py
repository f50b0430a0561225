"""What went into a student, to tell whether training again would add anything."""

import hashlib
import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    method: str  # the base model, its prompt and the options, as JSON
    pairs: list[int]  # ids, of every split

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.method, self.pairs]).encode()).hexdigest()[:16]

    def extends(self, earlier: "Recipe") -> bool:
        """Whether the earlier student learnt nothing that this one should not know."""
        return self.method == earlier.method and set(earlier.pairs) <= set(self.pairs)
