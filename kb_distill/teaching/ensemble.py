"""Several teachers as one. The first writes the pairs, and all must give the same answer."""

from collections.abc import Sequence

from kb_distill.teaching import checks, spelling
from kb_distill.teaching.speaker import Conversation, Speaker, Spoken


class Ensemble:
    """Each teacher's soft targets are kept, as bytes, and averaged once the student is known."""

    fingerprint = spelling.FINGERPRINT

    def __init__(self, speakers: Sequence[Speaker]) -> None:
        self._speakers = speakers

    def write(
        self,
        conversations: Sequence[Conversation],
        starts: Sequence[str],
        max_tokens: int,
        temperature: float,
        seed: int,
    ) -> list[Spoken]:
        return self._speakers[0].write(conversations, starts, max_tokens, temperature, seed)

    def answer(self, conversations: Sequence[Conversation], firsts: Sequence[str]) -> list[Spoken]:
        texts = [""] * len(firsts)
        # Of the questions that are still agreed on. No teacher's time goes on the others.
        opinions: dict[int, list[bytes]] = {index: [] for index in range(len(firsts))}
        for speaker in self._speakers:
            if not (left := list(opinions)):
                break
            likely = [texts[index] or firsts[index] for index in left]
            replies = speaker.answer([conversations[index] for index in left], likely)
            for index, reply, expected in zip(left, replies, likely, strict=True):
                texts[index] = texts[index] or reply.text
                if reply.finished and checks.agree(expected, reply.text):
                    opinions[index].append(speaker.spell(reply.soft_targets))
                else:
                    del opinions[index]
        return [
            Spoken(text, index in opinions, spelling.joined(opinions.get(index, [])))
            for index, text in enumerate(texts)
        ]

    def spell(self, soft_targets: bytes) -> bytes:
        return soft_targets
