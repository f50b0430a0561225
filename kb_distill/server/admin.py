"""The routes of the admin key: review, health and roll-outs."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel

from kb_distill import review
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.monitoring import trial
from kb_distill.monitoring.drift import drift
from kb_distill.monitoring.usage import usage
from kb_distill.server.options import Options
from kb_distill.server.refusals import Refusal, json_body
from kb_distill.server.service import AnswerService
from kb_distill.store import Query
from kb_distill.store.pairs import ASKED
from kb_distill.store.versions import find_version

_BATCH = 20  # items to review


class Verdict(BaseModel):
    """A question or an answer, with `accept`, is an edit."""

    verdict: Literal["accept", "reject"]
    question: str | None = None
    answer: str | None = None


class Choice(BaseModel):
    version: str
    share: float = Options.share  # for a trial


def routes(kb: KnowledgeBase, service: AnswerService) -> APIRouter:
    router = APIRouter(prefix="/admin")

    def load(name: str) -> None:
        """First, so that no question waits for it, and a broken version is never switched to."""
        with kb.store() as store:
            version = find_version(store, name)
        service.reloader.now().answerer.reader("student", version)

    @router.get("/review")
    def waiting() -> Any:
        with kb.store() as store:

            def shown(query: Query) -> dict[str, str | None]:
                fields = ("id", "question", "answer", "correction")
                passage = {"passage": store.chunk_text(query.chunk)}
                return {name: getattr(query, name) for name in fields} | passage

            asked = [q for q in store.unsettled_teacher_answers() if q.helpful != 0]
            return {
                "corrections": list(map(shown, store.open_corrections(_BATCH))),
                "asked": list(map(shown, asked[:_BATCH])),
                "pairs": [asdict(item) for item in review.queue(store, _BATCH)],
                "unreviewed": sum(pair.review is None for pair in store.pairs()),
            }

    @router.post("/pairs/{pair}")
    def judge_pair(pair: int, body: Annotated[Verdict, json_body(Verdict)]) -> Any:
        with kb.store() as store:
            if body.verdict == "reject":
                review.reject(store, pair)
            else:
                shown = review.find(store, pair)
                pair = review.edit(store, pair, *_edited(body, shown.question, shown.answer))
        return {"pair": pair}

    @router.post("/corrections/{query}")
    def judge_correction(query: str, body: Annotated[Verdict, json_body(Verdict)]) -> Any:
        with kb.store() as store:
            logged, pair = store.query(query), None
            if logged is None or not (answer := logged.correction or logged.answer):
                raise Refusal(404, "not_found", "That question is no longer in the log.")
            if body.verdict == "accept":
                texts = _edited(body, logged.question, answer)
                pair = review.attach(store, service.reloader.now().retriever, *texts, kind=ASKED)
            if body.verdict == "accept" or logged.correction:
                store.settle_query(query, f"{body.verdict}ed")
            else:
                store.drop_query(query)
        return {"pair": pair}

    @router.get("/health")
    def health() -> Any:
        with kb.store() as store:
            watched = {"usage": usage(store), "drift": drift(store), "trial": trial.compare(store)}
        versions = [asdict(version) for version in kb.versions()]
        return watched | {"status": asdict(kb.status()), "versions": versions}

    @router.get("/report")
    def report(version: str | None = None) -> Any:
        from kb_distill.report import render

        with kb.store() as store:
            return {"html": render(store, find_version(store, version)[0])}

    @router.post("/promote")
    def promote(body: Annotated[Choice, json_body(Choice)]) -> Any:
        load(body.version)
        return {"active_version": kb.promote(body.version)}

    @router.post("/rollback")
    def rollback() -> Any:
        return {"active_version": kb.rollback()}

    @router.post("/trial")
    def start_trial(body: Annotated[Choice, json_body(Choice)]) -> Any:
        load(body.version)
        with kb.store() as store:
            trial.start_trial(store, body.version, body.share)
            return {"trial": trial.compare(store)}

    @router.delete("/trial")
    def end_trial() -> Any:
        with kb.store() as store:
            trial.end_trial(store)
        return {"trial": None}

    return router


def _edited(body: Verdict, question: str, answer: str) -> tuple[str, str]:
    return (
        question if body.question is None else body.question,
        answer if body.answer is None else body.answer,
    )
