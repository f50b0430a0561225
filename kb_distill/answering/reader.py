"""Has one model answer a question from the best passages.

Each passage is read on its own, and the likeliest answer wins. A small model is easily misled by
a second passage in its prompt, and this way the passage behind an answer is known for certain.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kb_distill.documents.chunk import Chunk
from kb_distill.evaluation.grounding import is_grounded
from kb_distill.models.generation import Generator, Reply
from kb_distill.models.language_model import LanguageModel
from kb_distill.prompting import NO_ANSWER, Message
from kb_distill.retrieval.search import Hit

PASSAGES = 3
_MAX_ANSWER_TOKENS = 96
_SCORE_PER_NAT = 2.0  # a hit this far behind another is e times less likely to be the one
_MAX_GAP = 4.0  # a hit further behind the best is not worth reading


@dataclass(frozen=True)
class Reading:
    answer: str
    confidence: float  # 0 for an answer that is cut off, or that its passage does not bear out
    hit: Hit


class Reader:
    def __init__(self, model: LanguageModel, prompt: Callable[[Chunk, str], list[Message]]) -> None:
        self._tokenizer = model.tokenizer
        self._generator = Generator(model)
        self._prompt = prompt

    def read(self, question: str, hits: Sequence[Hit]) -> Reading:
        """The model's best answer, however poor. `hits` are best first."""
        best, best_odds = None, -1.0
        for hit in hits[:PASSAGES]:
            gap = hits[0].score - hit.score
            prior = math.exp(-gap / _SCORE_PER_NAT)
            # Confidence is at most 1, so a passage whose prior is already beaten cannot win.
            if gap > _MAX_GAP or prior <= best_odds:
                break
            reading = self._read_one(question, hit)
            if prior * reading.confidence > best_odds:
                best, best_odds = reading, prior * reading.confidence
        assert best is not None
        return best

    def _read_one(self, question: str, hit: Hit) -> Reading:
        (reply,) = self._generator.generate(
            [self._tokenizer.prompt(self._prompt(hit.chunk, question))],
            _MAX_ANSWER_TOKENS,
            barred_first=self._tokenizer.encode(NO_ANSWER)[0],
        )
        answer = self._tokenizer.decode(reply.tokens).strip()
        sound = reply.finished and is_grounded(answer, hit.chunk)
        return Reading(answer, _confidence(reply) if sound else 0.0, hit)


def _confidence(reply: Reply) -> float:
    """The chance that the passage answers at all, times the answer's own probability.

    The root keeps a long answer from looking unsure merely for having more tokens.
    """
    log_prob = sum(float(row[t]) for row, t in zip(reply.log_probs, reply.tokens, strict=True))
    return (1 - reply.barred_probability) * math.exp(log_prob / math.sqrt(len(reply.tokens)))
