"""Fits the weights that choose an extract, on the first, third, fifth... question of each file.

    python benchmarks/extracts.py KB QUESTIONS.jsonl [KB QUESTIONS.jsonl ...]

It changes one weight at a time, and keeps a change that clearly raises the mean score: points where
a file has them, else the F1 of the reply. The other half of each file is left for `replies.py`.
The last weight, `marks`, belongs in the starter's policy.
"""

import argparse
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

from climbing import climb

from kb_distill import KnowledgeBase
from kb_distill.answering.choosing import skim
from kb_distill.answering.evidence import gather
from kb_distill.answering.extracting import SELECTION, Selection
from kb_distill.store import versions
from kb_distill.text.question_file import read_questions
from kb_distill.text.squad import best_f1, points_made
from kb_distill.text.units import count_words

MOST_WORDS = 95  # in the mean reply
CLEAR_GAIN = 0.25
STEP = 0.3  # of a weight's shipped size


@dataclass(frozen=True)
class Marked(Selection):
    marks: float = 0.0


Scorer = Callable[[Marked], tuple[float, float]]


def scorer(folder: Path, file: Path) -> Scorer:
    """Gives a selection's score and mean words. The models run only the first time."""
    answerer = (kb := KnowledgeBase(folder)).load()
    with kb.store() as store:
        starter = versions.find_version(store, "starter")
    retriever = answerer.retriever
    student = SimpleNamespace(skim=cache(answerer.student(starter).skim))
    search = cache(retriever.search)
    questions = [line for line in read_questions(file, answers=True)[::2] if line.answers]

    def score(selection: Marked) -> tuple[float, float]:
        scores, words = [], []
        for line in questions:
            evidence = gather(line.question, search, retriever.chunks, selection=selection)
            marks = skim(student, evidence.extractor.asked, starter[1].policy).marks
            extractor = evidence.extractor.marked(marks, selection.marks)
            reply = "".join(piece.text for piece in evidence.outline or extractor.extract())
            scores += points_made(reply, line.points) or [best_f1(reply, line.answers)]
            words.append(count_words(reply))
        return round(100 * fmean(scores), 1), round(fmean(words))

    return score


def merit(scorers: list[Scorer], selection: Marked) -> float:
    figures = [score(selection) for score in scorers]
    print(figures, flush=True)
    return fmean(score - max(words - MOST_WORDS, 0) for score, words in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, metavar="KB QUESTIONS")
    paths = parser.parse_args().sets
    judge = partial(merit, list(map(scorer, paths[::2], paths[1::2], strict=True)))
    shipped = Marked(**asdict(SELECTION), marks=versions.shipped_starter().policy.marks)
    steps = {name: STEP * size for name, size in asdict(shipped).items()}
    print(climb(shipped, steps, judge, CLEAR_GAIN))


if __name__ == "__main__":
    main()
