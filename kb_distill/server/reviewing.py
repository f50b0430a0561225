"""The routes of the Review view: what waits, verdicts on it, and taking them back."""

import secrets
from collections import OrderedDict
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel

from kb_distill import review
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.server.refusals import Refusal, json_body
from kb_distill.server.service import AnswerService
from kb_distill.store import Query, StoredChunk
from kb_distill.store.pairs import ASKED
from kb_distill.store.undo import Undo

_BATCH = 20  # items to review
_UNDOABLE = 200  # verdicts


class Verdict(BaseModel):
    """A question or an answer, with `accept`, is an edit."""

    verdict: Literal["accept", "reject"]
    question: str | None = None
    answer: str | None = None
    seen: str | None = None  # the answer as it was listed, if the verdict is to hold only for that
    chunk: int | None = None  # to store a correction on

    def edited(self, question: str, answer: str) -> tuple[str, str]:
        return (
            question if self.question is None else self.question,
            answer if self.answer is None else self.answer,
        )

    def require_waiting(self, waiting: bool) -> None:
        if self.seen is not None and not waiting:
            message = "Someone else has judged or changed this meanwhile, and that stands."
            raise Refusal(409, "already_judged", message)


class Draft(BaseModel):
    question: str
    answer: str


def routes(kb: KnowledgeBase, service: AnswerService) -> APIRouter:
    router = APIRouter(prefix="/admin")
    undos: OrderedDict[str, Undo] = OrderedDict()

    def judged(pair: int | None, undo: Undo) -> dict[str, Any]:
        undos[token := secrets.token_hex(8)] = undo
        if len(undos) > _UNDOABLE:
            undos.popitem(last=False)
        return {"pair": pair, "undo": token}

    def supporting(question: str, answer: str) -> list[StoredChunk]:
        retriever = service.reloader.now().retriever
        return service.quick.run(partial(review.supporting_chunks, retriever, question, answer))

    @router.get("/review")
    def waiting() -> Any:
        with kb.store() as store:

            def shown(query: Query) -> dict[str, str | None]:
                fields = ("id", "question", "answer", "correction")
                passage = {"passage": store.chunk_text(query.chunk)}
                return {name: getattr(query, name) for name in fields} | passage

            corrections = store.open_corrections()
            asked = [q for q in store.unsettled_teacher_answers() if q.helpful != 0]
            return {
                "corrections": list(map(shown, corrections[:_BATCH])),
                "asked": list(map(shown, asked[:_BATCH])),
                "pairs": [asdict(item) for item in review.queue(store, _BATCH)],
                "unreviewed": sum(pair.review is None for pair in store.pairs()),
                "unsettled": len(corrections) + len(asked),
            }

    @router.post("/support")
    def support(body: Annotated[Draft, json_body(Draft)]) -> Any:
        fields = ("id", "doc", "page", "section", "text")
        chunks = supporting(body.question, body.answer)
        return {"chunks": [{name: getattr(chunk, name) for name in fields} for chunk in chunks]}

    @router.post("/pairs/{pair}")
    def judge_pair(pair: int, body: Annotated[Verdict, json_body(Verdict)]) -> Any:
        with kb.store() as store, store.transaction():
            stored = next((p for p in store.pairs(rejected=True) if p.id == pair), None)
            body.require_waiting(bool(stored and stored.review is None))
            with (undo := Undo(stored.chunk if stored else None)).recording(store):
                if body.verdict == "reject":
                    review.reject(store, pair)
                else:
                    shown = review.find(store, pair)
                    pair = review.edit(store, pair, *body.edited(shown.question, shown.answer))
        return judged(pair, undo)

    @router.post("/corrections/{query}")
    def judge_correction(query: str, body: Annotated[Verdict, json_body(Verdict)]) -> Any:
        def current() -> tuple[Query, str]:
            logged = store.query(query)
            answer = logged and (logged.correction or logged.answer)
            settled = logged and logged.settled in ("accepted", "rejected")
            body.require_waiting(answer == body.seen and not settled)
            if not (logged and answer):
                raise Refusal(404, "not_found", "That question is no longer in the log.")
            return logged, answer

        with kb.store() as store:
            (logged, answer), chunk, pair = current(), None, None
            texts = body.edited(logged.question, answer)
            if body.verdict == "accept":
                chunk = next((c for c in supporting(*texts) if body.chunk in (None, c.id)), None)
                if chunk is None:
                    message = "That passage does not bear the answer out. Check the one shown now."
                    raise Refusal(409, "other_passage", message)
            with (undo := Undo(chunk.id if chunk else None, query)).recording(store):
                current()  # again, since the search was too slow to hold the database for
                if chunk:
                    pair = review.attach_to(store, chunk, *texts, kind=ASKED)
                if chunk or logged.correction:
                    store.settle_query(query, f"{body.verdict}ed")
                else:
                    store.drop_query(query)
        return judged(pair, undo)

    @router.post("/undo/{token}")
    def take_back(token: str) -> Any:
        if not (undo := undos.get(token)):
            raise Refusal(404, "not_found", "That verdict can no longer be undone.")
        with kb.store() as store:
            undo.apply(store)
        undos.pop(token, None)
        return {"undone": True}

    return router
