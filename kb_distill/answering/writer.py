"""Has the teacher compose a reply from several passages, and passes it on as it grows."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from kb_distill.core.chunk import Chunk
from kb_distill.models.engine.generation import Generator, Reply
from kb_distill.models.language_model import LanguageModel
from kb_distill.text.prompting import NO_ANSWER, Prompts

# Is given all the text so far, and whether that is the end. Returning False stops the writing.
Listener = Callable[[str, bool], bool]

_MOST_TOKENS = 160


class Writer(Protocol):
    words: int  # of the documents, that it should be given

    def write(
        self, question: str, passages: Sequence[Chunk], most_doubt: float, listener: Listener
    ) -> float:
        """Returns how likely "not in the passage" is. Above `most_doubt`, it writes nothing."""


class ModelWriter:
    words = 200  # reading them is most of a reply's time on a CPU

    def __init__(self, model: LanguageModel, prompts: Prompts) -> None:
        self._tokenizer, self._prompts = model.tokenizer, prompts
        self._generator = Generator(model)
        self._lock = threading.Lock()

    def write(
        self, question: str, passages: Sequence[Chunk], most_doubt: float, listener: Listener
    ) -> float:
        def watch(reply: Reply) -> bool:
            answers = reply.barred_probability <= most_doubt
            return answers and listener(self._tokenizer.decode(reply.tokens), reply.finished)

        with self._lock:
            (reply,) = self._generator.generate(
                [self._generator.prompt(self._prompts.write(passages, question))],
                _MOST_TOKENS,
                barred_first=self._tokenizer.encode(NO_ANSWER)[0],
                keep_log_probs=False,
                watch=watch,
            )
        return reply.barred_probability
