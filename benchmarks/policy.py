"""Fits a starter's policy and threshold, on the first, third, fifth... question of each file.

    python benchmarks/policy.py KB QUESTIONS.jsonl [KB QUESTIONS.jsonl ...] --out runs/policy

Each knowledge base needs only its index. The other half of each file is left for `replies.py`.
What the starter read stays in --out, and is reused. With --write, the starter's record is changed.
The teacher's numbers are left as they are, since they have to suit any teacher, and `extracts.py`
fits the weight of the marks.
"""

import argparse
import math
import shelve
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from pathlib import Path
from statistics import fmean

from climbing import climb
from quality import sampled

from kb_distill import KnowledgeBase
from kb_distill.answering.choosing import Reading, probability, read, skim
from kb_distill.answering.evidence import Evidence, gather
from kb_distill.answering.reader import Proposals, Reader
from kb_distill.answering.routing import coverage, may_stand_alone
from kb_distill.core.chunk import Chunk
from kb_distill.core.policy import Policy
from kb_distill.core.statistics import rate_interval
from kb_distill.store import versions
from kb_distill.text.question_file import read_questions
from kb_distill.text.squad import RIGHT, best_f1

WEIGHTS = {"own_log_prob": 0.2, "hit_gap": 0.2, "sentence_gap": 0.1, "echo": 1, "nearness": 1}
ODDS = {"mass": 0.05, "agreement": 0.05, "relevance": 0.02, "own_silence": 0.05, "shift": 0.1}
# No greater say is tried, since training on a book moves the student's odds.
SAYS, CUTS = (2.0, 1.5, 1.0, 0.5), (1.0, 0.0, -1.0, -2.0, -3.0, -4.0)
REFUSAL = 0.3  # in declined questions; there are about eight answerable ones to each of the others
MOST_WRONG = 0.08  # of the phrases that it gives alone
TO_THE_TEACHER = 3  # the band of coverage, above what is declined
LONGEST_PHRASE = 10  # words; a file whose usual answer is longer has whole sentences


class Kept:
    """A student whose every reading is kept on disk."""

    def __init__(self, student: Reader, path: Path) -> None:
        self._student, self._kept = student, shelve.open(path)  # noqa: SIM115

    def propose(self, question: str, chunk: Chunk) -> Proposals:
        if (key := repr((question, chunk.section, chunk.text))) not in self._kept:
            self._kept[key] = self._student.propose(question, chunk)
        return self._kept[key]

    skim = propose


@dataclass(frozen=True)
class Shifted(Policy):
    shift: float = 0.0


@dataclass(frozen=True)
class Case:
    evidence: Evidence
    answers: list[str]
    short: bool  # whether its file's answers are phrases


def cases_of(kb: Path, file: Path, sample: int | None) -> list[Case]:
    retriever = KnowledgeBase(kb).load().retriever
    lines = read_questions(file, answers=True)[::2]
    short = fmean(len(a.split()) for line in lines for a in line.answers) <= LONGEST_PHRASE
    return [
        Case(gather(line.question, retriever.search, retriever.chunks), line.answers, short)
        for line in sampled(lines, sample)
    ]


def fit(cases: list[Case], student: Reader, start: Policy) -> tuple[Shifted, versions.Calibration]:
    facts = [case for case in cases if case.short and case.evidence.intent.wants_phrase]

    @cache
    def readings(policy: Policy) -> list[tuple[Case, Reading, float]]:
        found = [read(student, c.evidence.question, c.evidence.hits, policy) for c in facts]
        return [(c, r, best_f1(r.answer, c.answers)) for c, r in zip(facts, found, strict=True)]

    def f1(policy: Policy) -> float:
        return 100 * fmean(score for case, _, score in readings(policy) if case.answers)

    def likelihood(policy: Shifted) -> float:
        return fmean(
            math.log(probability((reading.log_odds + policy.shift) * (1 if score >= RIGHT else -1)))
            for case, reading, score in readings(replace(policy, shift=0.0))
            if reading.sound and case.evidence.relevance >= policy.irrelevant
        )

    asked = [
        c for c in cases if c.evidence.intent.wants_phrase or c.evidence.relevance < start.certain
    ]
    asked = [case for case in asked if case.evidence.relevance >= start.irrelevant]
    silent = [skim(student, c.evidence.extractor.asked, start).silent for c in asked]

    def declining(policy: Policy) -> float:
        return sum(
            -REFUSAL if case.answers else 1
            for case, own in zip(asked, silent, strict=True)
            if coverage(case.evidence.relevance, own, policy) < policy.uncovered
        )

    policy = climb(Shifted(**vars(start)), WEIGHTS, f1, clear_gain=1.0)
    policy = climb(policy, ODDS, likelihood, clear_gain=0.001)
    grid = (replace(policy, students_say=say, uncovered=cut) for say in SAYS for cut in CUTS)
    policy = max(grid, key=declining)
    policy = replace(policy, covered=policy.uncovered + TO_THE_TEACHER)

    read_all = [
        found for found in readings(policy) if found[0].evidence.relevance >= policy.irrelevant
    ]
    ranked = sorted(
        (-reading.confidence(policy.shift), score < RIGHT)
        for case, reading, score in read_all
        if reading.sound and may_stand_alone(reading, case.evidence.hits, policy)
    )
    errors = list(accumulate(wrong for _, wrong in ranked))
    kept = max(count for count, wrong in enumerate(errors, 1) if wrong <= MOST_WRONG * count)
    calibration = versions.Calibration(
        source="public",
        questions=len(read_all),
        shift=policy.shift,
        threshold=math.floor(-100 * ranked[kept - 1][0]) / 100,
        share=round(100 * kept / len(read_all), 1),
        error=round(100 * errors[kept - 1] / kept, 1),
        error_interval=rate_interval(errors[kept - 1], kept),
        confidence=round(fmean(r.confidence(policy.shift) for _, r, _ in read_all), 3),
    )
    return replace(policy, shown=calibration.threshold), calibration


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, metavar="KB QUESTIONS")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", type=int, help="of each half, drawn with seed 0")
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    kb, pairs = KnowledgeBase(args.sets[0]), zip(args.sets[::2], args.sets[1::2], strict=True)
    with kb.store() as store:
        starter, folder = versions.find_version(store, "starter"), versions.starter_folder(store)
    student = Kept(kb.load().student(starter), args.out / starter[1].recipe.method)
    cases = [case for pair in pairs for case in cases_of(*pair, args.sample)]
    shifted, calibration = fit(cases, student, starter[1].policy)
    policy = Policy(**{name: value for name, value in vars(shifted).items() if name != "shift"})
    print(policy, calibration, sep="\n")
    if args.write:
        found = {"policy": policy, "calibration": calibration, "threshold": calibration.threshold}
        student_ref = replace(starter[1].student, revision=None)
        versions.write_record(folder, replace(starter[1], student=student_ref, **found))


if __name__ == "__main__":
    main()
