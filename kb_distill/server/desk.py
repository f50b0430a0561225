"""Takes a question through the queues to an answer, and then counts and logs it."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from kb_distill.answering.answerer import gate_of, settle
from kb_distill.answering.choosing import PASSAGES, Reading, read
from kb_distill.answering.reader import Reader
from kb_distill.errors import KBError
from kb_distill.monitoring.query_log import QueryLog
from kb_distill.progress import say
from kb_distill.results import Answer
from kb_distill.retrieval.search import Hit
from kb_distill.server.deny_list import DenyList
from kb_distill.server.follow_ups import Turn, stand_alone
from kb_distill.server.following import Follower, Snapshot
from kb_distill.server.memory import Trimmer
from kb_distill.server.metrics import Metrics
from kb_distill.server.queues import Line, Room
from kb_distill.server.refusals import Refusal
from kb_distill.server.replies import Reply, as_json
from kb_distill.store import Query

_REST_SECONDS = 30  # before a teacher that would not load is tried again


@dataclass(frozen=True)
class Asked:
    question: str  # as typed
    route: str
    user: str
    history: Sequence[Turn] = ()
    abandoned: threading.Event = field(default_factory=threading.Event)


class _TeacherDown(Exception):
    pass


class Desk:
    def __init__(
        self, follower: Follower, log: QueryLog, deny: DenyList, metrics: Metrics, queue: int
    ) -> None:
        self.follower, self.log, self.deny, self.metrics = follower, log, deny, metrics
        self.quick, self.slow = Line("student"), Line("teacher")
        self.room = Room(queue, "The queue is full.", metrics.queued.labels("all"))
        # With only half of the places, the teacher's questions can never shut out the student's.
        self._teachers_room = Room(
            max(queue // 2, 1), "The teacher's queue is full.", metrics.queued.labels("teacher")
        )
        self._failed: tuple[object, float] = (None, 0.0)  # which teacher, and when
        self._trimmer = Trimmer()

    def answer(self, asked: Asked, as_sent: str) -> dict[str, Any]:
        try:
            snapshot, reply = self._on_current_documents(asked)
        except KBError as error:
            raise Refusal(503, "unavailable", str(error)) from error
        self._record(snapshot, asked, reply)
        self._trimmer.trim_if_due()
        return as_json(reply, as_sent, reply.answer.question != asked.question, self.deny)

    def warm(self, snapshot: Snapshot) -> None:
        """Loads the models before a question has to wait for them."""
        for name in snapshot.versions:
            snapshot.answerer.reader("student", snapshot.version(name))
        with suppress(_TeacherDown):
            self._teacher(snapshot, snapshot.active)

    def _on_current_documents(self, asked: Asked) -> tuple[Snapshot, Reply]:
        """Starts again if the documents changed, or the version was purged, while it waited."""
        snapshot = self.follower.now()
        while True:
            try:
                reply = self._reply(snapshot, asked)
            except Exception:
                if (later := self.follower.now()) == snapshot:
                    raise
            else:
                if (later := self.follower.now()).index == snapshot.index:
                    return snapshot, reply
            snapshot = later

    def _reply(self, snapshot: Snapshot, asked: Asked) -> Reply:
        started, loading = time.monotonic(), 0.0
        name = snapshot.trial.version_for(asked.user) if snapshot.trial else snapshot.active
        version, retriever = snapshot.version(name), snapshot.retriever
        if asked.route == "student" and version is None:
            raise Refusal(400, "no_student", "No student has been trained yet. Use the auto route.")
        readings: dict[str, Reading] = {}

        def search() -> tuple[str, list[Hit]]:
            question = stand_alone(asked.question, asked.history, retriever)
            return question, retriever.search(question, PASSAGES)

        def read_in(line: Line, load: Callable[[], Reader]) -> Reading:
            nonlocal loading
            before = time.monotonic()
            reader = load()
            loading += time.monotonic() - before
            return line.run(lambda: read(reader, question, hits), asked.abandoned)

        def reading(role: str) -> Reading:
            if role != "teacher":
                readings[role] = read_in(
                    self.quick, lambda: snapshot.answerer.reader(role, version)
                )
                return readings[role]
            with self._teachers_room.place():
                try:
                    return read_in(self.slow, lambda: self._teacher(snapshot, name))
                except (Refusal, _TeacherDown):
                    raise
                except Exception as error:  # such as running out of memory
                    say(f"The teacher failed: {error}")
                    raise _TeacherDown from error

        question, hits = self.quick.run(search, asked.abandoned)
        closest: list[Hit] = []
        try:
            answer, chosen = settle(question, hits, asked.route, version, reading)
        except _TeacherDown:
            answer, chosen, closest = Answer(question, None, "none", 0.0, True, 0.0, []), None, hits
        own = readings.get("student")
        return Reply(
            id=secrets.token_hex(12),
            answer=replace(answer, seconds=round(time.monotonic() - started - loading, 3)),
            version=name,
            chunk=chosen.chunk if chosen else None,
            student_confidence=own.confidence(gate_of(version[1]).shift)
            if own and version
            else None,
            closest=closest,
        )

    def _teacher(self, snapshot: Snapshot, name: str | None) -> Reader:
        which = snapshot.answerer, snapshot.versions[name].teacher if name else None
        if self._failed[0] == which and time.monotonic() < self._failed[1] + _REST_SECONDS:
            raise _TeacherDown
        try:
            return snapshot.answerer.reader("teacher", snapshot.version(name))
        except Exception as error:
            self._failed = which, time.monotonic()
            say(f"The teacher is not available: {error}")
            raise _TeacherDown from error

    def _record(self, snapshot: Snapshot, asked: Asked, reply: Reply) -> None:
        answer, chunk, metrics = reply.answer, reply.chunk, self.metrics
        how = answer.answered_by, str(answer.escalated).lower()
        metrics.answers.labels(asked.route, *how, reply.version or "").inc()
        metrics.seconds.labels(*how).observe(answer.seconds)
        metrics.teacher_failures.inc(bool(reply.closest))
        trial = snapshot.trial if asked.route == "auto" else None
        query = Query(
            id=reply.id,
            time=time.time(),
            question=answer.question,
            answer=answer.answer,
            chunk=chunk.id if chunk else None,
            route=asked.route,
            answered_by=answer.answered_by,
            escalated=answer.escalated,
            confidence=answer.confidence,
            seconds=answer.seconds,
            version=reply.version,
            student_confidence=reply.student_confidence,
            follow_up=answer.question != asked.question,
            trial=trial.id if trial else None,
            visitor=trial.visitor(asked.user) if trial else None,
        )
        self.log.record(query, chunk.text if chunk else "", snapshot.retriever)
