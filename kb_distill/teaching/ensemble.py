"""Several teachers as one. The first writes the pairs, and all must give the same answer."""

from collections.abc import Sequence

from kb_distill.models import byte_targets
from kb_distill.teaching import checks
from kb_distill.teaching.backend import Conversation, Spoken, TeacherBackend


class Ensemble:
    """Each teacher's soft targets are kept, as bytes, and averaged once the student is known."""

    fingerprint = byte_targets.FINGERPRINT

    def __init__(self, backends: Sequence[TeacherBackend]) -> None:
        self._backends = backends
        self.chunks_at_once = min(backend.chunks_at_once for backend in backends)

    def write(
        self,
        conversations: Sequence[Conversation],
        starts: Sequence[str],
        max_tokens: int,
        temperature: float,
        seed: int,
    ) -> list[Spoken]:
        return self._backends[0].write(conversations, starts, max_tokens, temperature, seed)

    def answer(self, conversations: Sequence[Conversation], firsts: Sequence[str]) -> list[Spoken]:
        texts = [""] * len(firsts)
        # Of the questions that are still agreed on. No teacher's time goes on the others.
        opinions: dict[int, list[bytes]] = {index: [] for index in range(len(firsts))}
        for backend in self._backends:
            if not (left := list(opinions)):
                break
            likely = [texts[index] or firsts[index] for index in left]
            replies = backend.answer([conversations[index] for index in left], likely)
            for index, reply, expected in zip(left, replies, likely, strict=True):
                texts[index] = texts[index] or reply.text
                if reply.finished and checks.agree(expected, reply.text):
                    opinions[index].append(backend.spell(reply.soft_targets))
                else:
                    del opinions[index]
        return [
            Spoken(text, index in opinions, byte_targets.joined(opinions.get(index, [])))
            for index, text in enumerate(texts)
        ]

    def spell(self, soft_targets: bytes) -> bytes:
        return soft_targets
