"""Puts questions to every route. A model reads each question once, whichever routes need it."""

import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import psutil

from kb_distill.answering.answerer import Answerer, Runner, TeacherDown
from kb_distill.answering.evidence import Evidence, Search, gather
from kb_distill.core.policy import POLICY
from kb_distill.core.progress import stage
from kb_distill.core.settings import Route
from kb_distill.evaluation.perturbing import in_lower_case, name_swap, with_typos
from kb_distill.evaluation.records import Attempt, Record
from kb_distill.models.content_filter import Filtered
from kb_distill.retrieval.search import Hit
from kb_distill.store.versions import Version
from kb_distill.text.matching import is_yes_or_no
from kb_distill.text.squad import best_f1, holds, points_made, words
from kb_distill.text.units import count_words

_MODELS = {"writer": "teacher", "student skim": "student", "starter skim": "starter"}  # by step


class Case(Runner):
    """A question with its passages, and what each model has made of them so far."""

    def __init__(self, evidence: Evidence, seconds: float, grown: Counter[str]) -> None:
        self.evidence, self._grown = evidence, grown
        self.steps: dict[str, tuple[Any, float]] = {"search": (evidence, seconds)}
        self.seconds = 0.0  # of the steps that the latest attempt needed

    def run[Model, Result](
        self, step: str, load: Callable[[], Model], work: Callable[[Model], Result]
    ) -> Result:
        if step not in self.steps:
            before, model = _resident(), load()
            started = time.perf_counter()
            try:
                self.steps[step] = work(model), time.perf_counter() - started
            except Filtered:  # the question is scored as declined
                raise TeacherDown from None
            # Mapped weights count only once they are used, so loading alone would show too little.
            self._grown[_MODELS.get(step, step)] += _resident() - before
        result, seconds = self.steps[step]
        self.seconds += seconds
        return result


class _Alone(Runner):
    def __init__(self, case: Case) -> None:
        self._case = case

    def run[Model, Result](
        self, step: str, load: Callable[[], Model], work: Callable[[Model], Result]
    ) -> Result:
        if _MODELS.get(step, step) == "teacher":
            raise TeacherDown
        return self._case.run(step, load, work)


def _resident() -> int:
    return psutil.Process().memory_info().rss


class Examiner:
    def __init__(
        self, answerer: Answerer, version: tuple[str, Version] | None, search: Search
    ) -> None:
        self._answerer, self._version, self._search = answerer, version, search
        self._grown: Counter[str] = Counter()  # resident bytes, by the model that took them
        self._without_models = 0
        self._policy = version[1].policy if version else POLICY

    def case(self, question: str, search: Search | None = None) -> Case:
        started = time.perf_counter()
        book = self._answerer.retriever.chunks
        evidence = gather(question, search or self._search, book, self._policy)
        if not self._grown:
            self._without_models = _resident()
        return Case(evidence, time.perf_counter() - started, self._grown)

    def examine(self, route: str, asked: Sequence[tuple[Case, Record]]) -> None:
        """Fills in the records' attempts on one route."""
        # The student's answers to the unanswerable are needed for its error at other thresholds.
        asked = [
            (c, r) for c, r in asked if r.answers or route not in ("teacher", "base", "starter")
        ]
        with stage(route.capitalize()) as bar:
            for done, (case, record) in enumerate(asked, 1):
                record.attempts[route] = self._attempt(case, route, record.answers, record.points)
                if route == "student":
                    record.unaided = self._unaided(case)
                bar.advance(done / len(asked), f"{done} questions")

    def check(self, routes: Sequence[str], asked: Sequence[tuple[Case, Record]], most: int) -> None:
        """Asks the first `most` questions that each change applies to again, with that change."""
        rng, counts = random.Random(0), Counter[str]()
        asked = [(case, record) for case, record in asked if record.answers]
        with stage("Checking") as bar:
            for done, (case, record) in enumerate(asked, 1):
                typed = record.question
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
        roles = {"auto": ("student", "teacher"), "written": ("teacher",)}.get(route, (route,))
        return round((self._without_models + sum(self._grown[role] for role in roles)) / 1e9, 1)

    def _swap_name(self, case: Case, record: Record) -> dict[str, Attempt]:
        """Each route is scored against its own first answer, on the same passages."""
        evidence = case.evidence
        swap = name_swap(evidence.hits[0].chunk.text, " ".join([record.question, *record.answers]))
        if swap is None:
            return {}

        def search(query: str, k: int) -> list[Hit]:
            rate = self._answerer.retriever.rater(query)
            return [
                replace(hit, chunk=replace(c, text=swap(c.text), section=section), rate=rate)
                for hit in evidence.hits
                for c in [hit.chunk]
                for section in [c.section and swap(c.section)]
            ]

        again = self.case(swap(record.question), search)
        return {
            route: self._attempt(again, route, [swap(first.answer)])
            for route, first in record.attempts.items()
            if first.answer and words(first.answer)
        }

    def _attempt(
        self, case: Case, route: str, golds: Sequence[str], points: Sequence[list[str]] = ()
    ) -> Attempt:
        case.seconds, written = 0.0, route == "written"
        answer = self._answerer.ask(
            case.evidence.question,
            "auto" if written else cast(Route, route),
            self._version,
            written=written,
            runner=case,
        ).answer
        given, reply = answer.answer, answer.reply
        exact = any(words(given or "") == words(gold) != [] for gold in golds)
        return Attempt(
            answer=given,
            f1=round(best_f1(given, golds), 4),
            exact=exact,
            confidence=answer.confidence,
            answered_by=answer.answered_by,
            escalated=answer.escalated,
            seconds=round(case.seconds, 3),
            form=answer.form,
            reply=reply,
            reply_f1=round(best_f1(reply, golds), 4),
            holds_answer=exact if any(map(is_yes_or_no, golds)) else holds(reply, golds),
            points=points_made(reply, points),
            words=count_words(reply or ""),
            quotes=[source.quote for source in answer.sources],
        )

    def _unaided(self, case: Case) -> str:
        """What `auto` does at a threshold of 0, where the teacher cannot be reached."""
        assert self._version
        name, version = self._version
        lenient = name, replace(version, threshold=0.0)
        answer = self._answerer.ask(
            case.evidence.question, "auto", lenient, runner=_Alone(case)
        ).answer
        if answer.escalated or answer.reply is None:
            return "escalate" if answer.escalated else "decline"
        return "answer" if case.evidence.intent.wants_phrase else "quote"
