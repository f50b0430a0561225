"""What a student is shown: a question with its own passage, or with one that only looks like it."""

from dataclasses import dataclass

from kb_distill.core.chunk import Chunk
from kb_distill.store import Pair
from kb_distill.store.masked import MaskedCorpus
from kb_distill.text.matching import contains, is_yes_or_no, overlap
from kb_distill.text.sentences import sentence_spans
from kb_distill.text.squad import best_f1

_LIKE_THE_ANSWER = 0.6  # the F1 from which some sentences stand for a written answer


@dataclass(frozen=True)
class Lesson:
    chunk: Chunk
    pair: Pair
    own: bool = True  # whether this is the pair's passage
    silent: float | None = None  # for another: the judged probability that it does not answer

    @property
    def answers(self) -> bool:
        return self.own or (self.silent is not None and self.silent < 0.5)

    def evidence(self) -> list[bool] | None:
        """For each sentence, whether it belongs in the reply. None if that cannot be told."""
        text, answer = self.chunk.text, self.pair.answer
        sentences = [text[start:end] for start, end in sentence_spans(text)]
        if not self.answers:
            return [False] * len(sentences)
        if not self.own or is_yes_or_no(answer):
            return None
        if self.pair.is_phrase:
            holding = [n for n, sentence in enumerate(sentences) if contains(sentence, answer)]
            chosen = sorted(holding, key=lambda n: -overlap(sentences[n], self.pair.question))[:1]
        else:
            chosen = _likest(sentences, answer)
        return [n in chosen for n in range(len(sentences))] if chosen else None


def book_lessons(corpus: MaskedCorpus) -> list[Lesson]:
    """Held-out chunks and their pairs are in none."""
    pairs = {pair.id: pair for pair in corpus.pairs(soft_targets=True) if pair.split == "train"}
    trained_on = {pair.chunk for pair in pairs.values()}
    return [Lesson(corpus.chunk(pair.chunk), pair) for pair in pairs.values()] + [
        Lesson(corpus.chunk(chunk), pairs[pair], own=False, silent=silent)
        for pair, (chunk, silent) in corpus.look_alikes().items()
        if pair in pairs and chunk in trained_on
    ]


def _likest(sentences: list[str], answer: str) -> list[int]:
    """Takes sentences one by one, for as long as each brings them nearer to the answer."""
    chosen: list[int] = []
    best = 0.0
    while left := [n for n in range(len(sentences)) if n not in chosen]:
        so_far = " ".join(sentences[n] for n in chosen)
        score, number = max((best_f1(f"{so_far} {sentences[n]}", [answer]), n) for n in left)
        if score <= best + 0.01:
            break
        best, chosen = score, [*chosen, number]
    return chosen if best >= _LIKE_THE_ANSWER else []
