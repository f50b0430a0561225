"""Puts questions to every route. A model reads each question once, whichever routes need it."""

import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import psutil

from kb_distill.answering.answerer import Answerer, settle
from kb_distill.answering.choosing import Reading, read
from kb_distill.answering.routing import Gate, cascade
from kb_distill.evaluation.measures import best_f1, words
from kb_distill.evaluation.perturbing import in_lower_case, name_swap, with_typos
from kb_distill.evaluation.records import Attempt, Record
from kb_distill.progress import stage
from kb_distill.retrieval.search import Hit
from kb_distill.versions import Version


@dataclass
class Case:
    """A question with its passages, and what each model has made of them so far."""

    question: str
    hits: list[Hit]
    search_seconds: float
    readings: dict[str, tuple[Reading, float]] = field(default_factory=dict)  # with the seconds


class Examiner:
    def __init__(
        self,
        answerer: Answerer,
        version: tuple[str, Version] | None,
        search: Callable[[str], list[Hit]],
    ) -> None:
        self._answerer, self._version, self._search = answerer, version, search
        self._process = psutil.Process()
        self._grown: Counter[str] = Counter()  # resident bytes, by the model that took them
        self._without_models = 0

    def case(self, question: str) -> Case:
        started = time.perf_counter()
        hits = self._search(question)
        _ = hits[0].sentences  # rated now, or the first model to read would pay for all
        if not self._grown:
            self._without_models = self._process.memory_info().rss
        return Case(question, hits, time.perf_counter() - started)

    def examine(self, route: str, asked: Sequence[tuple[Case, Record]]) -> None:
        """Fills in the records' attempts on one route."""
        # The student's answers to the unanswerable are needed for its error at other thresholds.
        asked = [(c, r) for c, r in asked if r.answers or route in ("auto", "student")]
        with stage(route.capitalize()) as bar:
            for done, (case, record) in enumerate(asked, 1):
                record.attempts[route] = self._attempt(case, route, record.answers)
                if route == "student":
                    record.unaided = self._unaided(case)
                bar.advance(done / len(asked), f"{done} questions")

    def check(self, routes: Sequence[str], asked: Sequence[tuple[Case, Record]], most: int) -> None:
        """Asks the first `most` questions that each change applies to again, with that change."""
        rng, counts = random.Random(0), Counter[str]()
        asked = [(case, record) for case, record in asked if record.answers]
        with stage("Checking") as bar:
            for done, (case, record) in enumerate(asked, 1):
                typed = case.question
                changed = {"typos": with_typos(typed, rng), "lower_case": in_lower_case(typed)}
                for check, question in changed.items():
                    if counts[check] < most and question and question != typed:
                        again = self.case(question)
                        record.checks[check] = {
                            route: self._attempt(again, route, record.answers) for route in routes
                        }
                if counts["name_swap"] < most and (swapped := self._swap_name(case, record)):
                    record.checks["name_swap"] = swapped
                counts.update(record.checks.keys())
                bar.advance(max(done / len(asked), counts.total() / (3 * most)))

    def gigabytes(self, route: str) -> float:
        """The resident memory of a process that serves only this route."""
        roles = ("student", "teacher") if route == "auto" else (route,)
        return round((self._without_models + sum(self._grown[role] for role in roles)) / 1e9, 1)

    def _swap_name(self, case: Case, record: Record) -> dict[str, Attempt]:
        """Each route is scored against its own first answer. Search is not run again."""
        swap = name_swap(case.hits[0].chunk.text, " ".join([case.question, *record.answers]))
        if swap is None:
            return {}
        question, hits = swap(case.question), []
        rate = partial(self._answerer.retriever.reranker.relevance, question)
        for hit in case.hits:
            section = hit.chunk.section and swap(hit.chunk.section)
            chunk = replace(hit.chunk, text=swap(hit.chunk.text), section=section)
            hits.append(replace(hit, chunk=chunk, rate=rate))
        again = Case(question, hits, case.search_seconds)
        return {
            route: self._attempt(again, route, [swap(first.answer)])
            for route, first in record.attempts.items()
            if first.answer and words(first.answer)
        }

    def _attempt(self, case: Case, route: str, golds: Sequence[str]) -> Attempt:
        seconds = case.search_seconds

        def answer(role: str) -> Reading:
            nonlocal seconds
            reading, taken = self._read(case, role)
            seconds += taken
            return reading

        settled, _ = settle(case.question, case.hits, route, self._version, answer)
        given = settled.answer
        return Attempt(
            answer=given,
            f1=round(best_f1(given, golds), 4),
            exact=any(words(given or "") == words(gold) != [] for gold in golds),
            confidence=settled.confidence,
            answered_by=settled.answered_by,
            escalated=settled.escalated,
            seconds=round(seconds, 3),
        )

    def _unaided(self, case: Case) -> str:
        def reading() -> Reading:
            return self._read(case, "student")[0]

        # Only whether the teacher is called matters here, so the student stands in for it.
        verdict = cascade(case.hits, reading, reading, Gate(threshold=0.0))
        return "escalate" if verdict.escalated else "answer" if verdict.reading else "decline"

    def _read(self, case: Case, role: str) -> tuple[Reading, float]:
        if role not in case.readings:
            before = self._process.memory_info().rss
            reader = self._answerer.reader(role, self._version)
            started = time.perf_counter()
            reading = read(reader, case.question, case.hits)
            case.readings[role] = reading, time.perf_counter() - started
            # Mapped weights count only once they are used, so loading alone would show too little.
            self._grown[role] += self._process.memory_info().rss - before
        return case.readings[role]
