"""Limits a question's tokens. Its characters say little: an emoji can be three."""

from collections.abc import Sequence

from tokenizers import Tokenizer

from kb_distill.core.errors import KBError
from kb_distill.core.results import Turn
from kb_distill.core.settings import MAX_QUESTION_CHARS
from kb_distill.models.hub import ModelRef, on_disk

MAX_QUESTION_TOKENS = 768
_BYTES_A_TOKEN = 4


class TokenLimit:
    """Counts as the student does, or by size while its tokenizer is not on disk."""

    def __init__(self, student: ModelRef) -> None:
        self._student = student
        self._tokenizer: Tokenizer | None = None

    def require(self, question: str) -> None:
        if not self._fits(question):
            raise KBError(f"The question is over {MAX_QUESTION_TOKENS} tokens long. Shorten it.")

    def fitting(self, history: Sequence[Turn]) -> list[Turn]:
        """A follow-up takes words from earlier turns, which would get round the limit."""
        return [
            Turn(turn.question, turn.answer if self._fits(turn.answer or "") else None)
            for turn in history
            if self._fits(turn.question)
        ]

    def _fits(self, text: str) -> bool:
        data = text[:MAX_QUESTION_CHARS].encode(errors="replace")
        if len(data) <= MAX_QUESTION_TOKENS:  # no token is shorter than a byte
            return True
        if self._tokenizer is None:
            folder = on_disk(self._student)
            if not (folder and (folder / "tokenizer.json").exists()):
                return len(data) <= _BYTES_A_TOKEN * MAX_QUESTION_TOKENS
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        return len(self._tokenizer.encode(data.decode())) <= MAX_QUESTION_TOKENS
