"""Answers with the book closed: from a model's weights alone, with nothing to cite."""

import math
import threading
import time

from kb_distill.answering.reader import MAX_ANSWER_TOKENS
from kb_distill.core.results import Answer, Part
from kb_distill.models.engine.generation import Generator
from kb_distill.models.language_model import LanguageModel
from kb_distill.text.prompting import Prompts


class Recaller:
    def __init__(self, model: LanguageModel, prompts: Prompts) -> None:
        self._tokenizer, self._prompts = model.tokenizer, prompts
        self._generator = Generator(model)
        self._lock = threading.Lock()

    def ask(self, question: str, role: str) -> Answer:
        started = time.monotonic()
        prompt = self._tokenizer.prompt(self._prompts.recall(question))
        with self._lock:
            (reply,) = self._generator.generate([prompt], MAX_ANSWER_TOKENS)
        text = self._tokenizer.decode(reply.tokens).strip()
        return Answer(
            question=question,
            answer=text,
            answered_by=role,
            confidence=round(math.exp(reply.log_prob), 4),
            escalated=False,
            seconds=round(time.monotonic() - started, 3),
            sources=[],
            reply=text,
            form="phrase",
            parts=[Part(text, "prose", [])],
        )
