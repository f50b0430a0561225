"""Takes a question through the queues to an answer, and then counts and logs it."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import torch

from kb_distill.answering.answerer import Runner, TeacherDown
from kb_distill.answering.citing import Piece
from kb_distill.answering.follow_ups import TURNS
from kb_distill.answering.replying import Outcome
from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.core.results import Turn
from kb_distill.core.settings import Route
from kb_distill.models.hardware import CPU, device
from kb_distill.monitoring.query_log import QueryLog
from kb_distill.server.deny_list import DenyList
from kb_distill.server.memory import Trimmer
from kb_distill.server.metrics import Metrics
from kb_distill.server.queues import Capacity, ModelQueue, require_wanted
from kb_distill.server.refusals import Refusal
from kb_distill.server.reloader import Reloader, Snapshot
from kb_distill.server.replies import TEACHER_DOWN, Reply, Sentence, filtered, sentence
from kb_distill.store import Query
from kb_distill.text.question_file import as_typed

_MOST_LANES = 4
_REST_SECONDS = 30  # before a teacher that would not load is tried again


@dataclass(frozen=True)
class Asked:
    question: str  # as sent
    route: Route
    user: str
    history: Sequence[Turn] = ()
    written: bool = False
    id: str = field(default_factory=partial(secrets.token_hex, 12))
    abandoned: threading.Event = field(default_factory=threading.Event)


class _Queued(Runner):
    """Puts each step of one question in its line."""

    def __init__(self, service: AnswerService, snapshot: Snapshot, asked: Asked) -> None:
        self.name = snapshot.trial.version_for(asked.user) if snapshot.trial else snapshot.active
        self.teacher_down = False
        self._service, self._snapshot, self._abandoned = service, snapshot, asked.abandoned

    def run[Model, Result](
        self, step: str, load: Callable[[], Model], work: Callable[[Model], Result]
    ) -> Result:
        service = self._service
        if step not in ("teacher", "writer"):
            return service.quick.run(partial(work, self.loaded(load)), self._abandoned)
        with service.teachers_room.place():
            try:
                model = self.loaded(partial(service.teacher, self._snapshot, load))
                return service.slow.run(partial(work, model), self._abandoned)
            except Refusal:
                raise
            except Exception as error:  # such as running out of memory
                if not isinstance(error, TeacherDown):
                    say(f"The teacher failed: {error}")
                self.teacher_down = True
                raise TeacherDown from error


class AnswerService:
    def __init__(
        self, reloader: Reloader, log: QueryLog, deny: DenyList, metrics: Metrics, queue: int
    ) -> None:
        self.reloader, self.log, self.deny, self.metrics = reloader, log, deny, metrics
        # Small models gain more from a core each than from taking turns on all of them.
        lanes = min(torch.get_num_threads(), _MOST_LANES) if device() == CPU else 1
        self.quick, self.slow = ModelQueue("student", lanes), ModelQueue("teacher")
        self.room = Capacity(queue, "The queue is full.", metrics.queued.labels("all"))
        # With only half of the places, the teacher's questions can never shut out the student's.
        self.teachers_room = Capacity(
            max(queue // 2, 1), "The teacher's queue is full.", metrics.queued.labels("teacher")
        )
        self._failed: tuple[object, float] = (None, 0.0)  # which teacher, and when
        self._trimmer = Trimmer()

    def answer(self, asked: Asked, stream: Callable[[Sentence], None] | None = None) -> Reply:
        """`stream` is given the sentences of a written reply as they come."""
        try:
            snapshot, runner, outcome = self._on_current_documents(asked, stream)
        except KBError as error:
            raise Refusal(503, "unavailable", str(error)) from error
        notice = TEACHER_DOWN if runner.teacher_down else None
        sent = replace(outcome, answer=replace(outcome.answer, question=asked.question))
        reply = Reply(asked.id, *filtered(sent, self.deny), runner.name, notice)
        self._record(snapshot, asked, outcome, reply)
        self._trimmer.trim_if_due()
        return reply

    def warm(self, snapshot: Snapshot) -> None:
        """Loads the models before a question has to wait for them, but downloads no teacher."""
        for name in snapshot.versions:
            snapshot.answerer.reader("student", snapshot.version(name))
        if snapshot.active and not snapshot.answerer.has_teacher():
            return
        load = partial(snapshot.answerer.reader, "teacher", snapshot.version(snapshot.active))
        with suppress(TeacherDown):
            self.teacher(snapshot, load)

    def teacher[Model](self, snapshot: Snapshot, load: Callable[[], Model]) -> Model:
        """One that would not load is left alone for a while."""
        which = snapshot.answerer
        if self._failed[0] == which and time.monotonic() < self._failed[1] + _REST_SECONDS:
            raise TeacherDown
        try:
            return load()
        except Exception as error:
            self._failed = which, time.monotonic()
            say(f"The teacher is not available: {error}")
            raise TeacherDown from error

    def _on_current_documents(
        self, asked: Asked, stream: Callable[[Sentence], None] | None
    ) -> tuple[Snapshot, _Queued, Outcome]:
        """Starts again if the documents changed, or the version was purged, while it waited.

        A reply that has begun to be sent cannot be taken back, so it ends in an error instead.
        """
        snapshot, begun = self.reloader.now(), False
        try:
            snapshot.limit.require(asked.question)
        except KBError as error:
            raise Refusal(400, "invalid_request", str(error), param="question") from error
        history = snapshot.limit.fitting(asked.history[-TURNS:])

        def emit(piece: Piece) -> None:
            nonlocal begun
            require_wanted(asked.abandoned)
            if stream and self.reloader.now().index == snapshot.index:
                begun = True
                stream(sentence(piece, self.deny))

        while True:
            runner = _Queued(self, snapshot, asked)
            if asked.route == "student" and runner.name is None:
                message = "No student has been trained yet. Use the auto route."
                raise Refusal(400, "no_student", message)
            try:
                outcome = snapshot.answerer.ask(
                    as_typed(asked.question),
                    asked.route,
                    snapshot.version(runner.name),
                    written=asked.written,
                    history=history,
                    emit=emit,
                    runner=runner,
                )
            except Exception:
                if (later := self.reloader.now()) == snapshot:
                    raise
            else:
                later = self.reloader.now()
                if later.index == snapshot.index and not (begun and runner.teacher_down):
                    return snapshot, runner, outcome
            if begun:
                message = "The teacher failed or the documents changed during the reply. Ask again."
                raise Refusal(503, "interrupted", message)
            snapshot = later

    def _record(self, snapshot: Snapshot, asked: Asked, outcome: Outcome, reply: Reply) -> None:
        answer, metrics = outcome.answer, self.metrics
        how = answer.answered_by, str(answer.escalated).lower()
        metrics.answers.labels(asked.route, *how, reply.version or "").inc()
        metrics.seconds.labels(*how).observe(answer.seconds)
        metrics.teacher_failures.inc(bool(reply.notice))
        trial = snapshot.trial if asked.route == "auto" else None
        chunk = outcome.chunks[0] if outcome.chunks else None
        # A row goes when its chunk does, so it may hold no text of any other.
        own = [p.text for p in answer.parts if {outcome.chunks[n] for n in p.sources} == {chunk}]
        query = Query(
            id=reply.id,
            time=time.time(),
            question=answer.read_as or answer.question,
            answer=answer.answer if answer.form in ("phrase", None) else "".join(own).strip(),
            chunk=chunk.id if chunk else None,
            route=asked.route,
            answered_by=answer.answered_by,
            escalated=answer.escalated,
            confidence=answer.confidence,
            seconds=answer.seconds,
            version=reply.version,
            student_confidence=outcome.student_confidence,
            follow_up=bool(answer.read_as),
            trial=trial.id if trial else None,
            visitor=trial.visitor(asked.user) if trial else None,
            form=answer.form,
        )
        self.log.record(query, chunk.text if chunk else "", snapshot.retriever)
