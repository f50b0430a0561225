"""A pair's answer and soft targets in the student's own vocabulary, whoever the teacher was."""

from functools import cached_property
from typing import Any

from scipy.special import expit, logit

from kb_distill.models import byte_targets
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.hub import ModelRef
from kb_distill.models.soft_targets import TOP_K, SoftTargets
from kb_distill.store import Pair
from kb_distill.text.prompting import NO_ANSWER
from kb_distill.training.loss import ANY_OTHER


class Targets:
    """Gives the `target`, `top_tokens` and `top_probs` columns of an example.

    A token without soft targets has probabilities that are all zero.
    """

    def __init__(self, student: ChatTokenizer, teacher: ModelRef, temperature: float) -> None:
        self.tokenizer, self._teacher, self._temperature = student, teacher, temperature

    def of(self, pair: Pair) -> dict[str, Any]:
        if not pair.soft_targets:
            return self.hard(pair.answer)
        if pair.tokenizer == byte_targets.FINGERPRINT:
            return self._carried(pair, byte_targets.opinions(pair.soft_targets, self._temperature))
        soft = SoftTargets.from_bytes(pair.soft_targets)
        if pair.tokenizer == self.tokenizer.fingerprint:
            # A teacher's output may be padded further past the vocabulary than the student's.
            real = soft.top_tokens < self.tokenizer.size
            return {
                "target": soft.tokens.tolist(),
                "top_tokens": soft.top_tokens.where(real, soft.tokens[:, None]).tolist(),
                "top_probs": (soft.probabilities(self._temperature) * real).tolist(),
            }
        if pair.tokenizer != self._foreign.fingerprint:
            return self.hard(pair.answer)
        return self._carried(pair, [soft.spelt(self._foreign.spellings, self._temperature)])

    def whether(self, answers: bool, silent: float | None) -> dict[str, Any]:
        """That the passage answers, in whatever words, or that it does not.

        `silent` is the judged probability of the second, and the first token's soft target.
        """
        declining = self.hard(NO_ANSWER)["target"]
        soft = 0.0 if silent is None else max(expit(logit(silent) / self._temperature), 1e-6)
        first = {declining[0]: float(soft)}
        if answers:
            return _columns(declining[:1], [first]) | {"target": [ANY_OTHER]}
        return _columns(declining, [first, *({} for _ in declining[1:])])

    def hard(self, answer: str) -> dict[str, Any]:
        target = [*self.tokenizer.encode(answer), self.tokenizer.stop]
        return _columns(target, [{} for _ in target])

    def _carried(self, pair: Pair, opinions: list[byte_targets.Spelling]) -> dict[str, Any]:
        target = self.hard(pair.answer)["target"]
        spelt = [self.tokenizer.spellings[token] for token in target]
        aligned = [byte_targets.align(opinion, target, spelt, self._ids) for opinion in opinions]
        return _columns(target, list(map(byte_targets.average, zip(*aligned, strict=True))))

    @cached_property
    def _foreign(self) -> ChatTokenizer:
        return ChatTokenizer(self._teacher.folder())

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        ids = {spelt: number for number, spelt in self.tokenizer.spellings.items()}
        return ids | {byte_targets.STOP: self.tokenizer.stop}


def _columns(target: list[int], rows: list[dict[int, float]]) -> dict[str, Any]:
    padded = [
        [*row.items(), *[(label, 0.0)] * TOP_K][:TOP_K]
        for label, row in zip(target, rows, strict=True)
    ]
    return {
        "target": target,
        "top_tokens": [[token for token, _ in row] for row in padded],
        "top_probs": [[probability for _, probability in row] for row in padded],
    }
