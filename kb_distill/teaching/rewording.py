"""Has the teacher put each question in other words, so that no fact hangs on one phrasing."""

from collections.abc import Sequence

from kb_distill.core.progress import stage
from kb_distill.store import Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.teaching.backend import TeacherBackend
from kb_distill.teaching.checks import question_key
from kb_distill.text.prompting import Prompts

_WORDINGS = 3  # for each question
_AT_ONCE = 8  # questions
_MAX_TOKENS = 32


def reword(
    store: Store,
    corpus: MaskedCorpus,
    backend: TeacherBackend,
    prompts: Prompts,
    deadline: float,
    seed: int,
) -> None:
    done = store.rewordings()
    pairs = [pair for pair in corpus.pairs() if pair.id not in done]
    with stage("Rewording", deadline) as bar:
        for start in range(0, len(pairs), _AT_ONCE):
            if not bar.has_time():
                break
            batch = pairs[start : start + _AT_ONCE]
            asks = [prompts.reword(pair.question) for pair in batch] * _WORDINGS
            replies = backend.write(asks, [""] * len(asks), _MAX_TOKENS, temperature=0.9, seed=seed)
            texts = [reply.text.strip() if reply.finished else "" for reply in replies]
            store.put_rewordings(
                {p.id: _new(p.question, texts[i :: len(batch)]) for i, p in enumerate(batch)}
            )
            bar.advance((start + len(batch)) / len(pairs), f"{start + len(batch)} questions")


def _new(question: str, texts: Sequence[str]) -> list[str]:
    distinct = {question_key(text): text for text in texts if text.endswith(("?", "？"))}
    return [text for key, text in distinct.items() if key != question_key(question)]
