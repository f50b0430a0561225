"""Has the teacher put each question in other words, so that no fact hangs on one phrasing."""

from collections.abc import Sequence

from kb_distill.core.progress import stage
from kb_distill.models.content_filter import Filtered
from kb_distill.store import Pair, Store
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
            store.put_rewordings(_wordings(batch, backend, prompts, seed))
            bar.advance((start + len(batch)) / len(pairs), f"{start + len(batch)} questions")


def _wordings(
    pairs: Sequence[Pair], backend: TeacherBackend, prompts: Prompts, seed: int
) -> dict[int, list[str]]:
    """By the pair's id. A question that a content filter refuses keeps its one phrasing."""
    asks = [prompts.reword(pair.question) for pair in pairs] * _WORDINGS
    try:
        replies = backend.write(asks, [""] * len(asks), _MAX_TOKENS, temperature=0.9, seed=seed)
    except Filtered:
        if len(pairs) == 1:
            return {pairs[0].id: []}
        return {p.id: _wordings([p], backend, prompts, seed)[p.id] for p in pairs}
    texts = [reply.text.strip() if reply.finished else "" for reply in replies]
    return {p.id: _new(p.question, texts[i :: len(pairs)]) for i, p in enumerate(pairs)}


def _new(question: str, texts: Sequence[str]) -> list[str]:
    distinct = {question_key(text): text for text in texts if text.endswith(("?", "？"))}
    return [text for key, text in distinct.items() if key != question_key(question)]
