"""The routes of the Health view: use, versions and roll-outs."""

import sqlite3
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel

from kb_distill.core.errors import KBError
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.monitoring import trial
from kb_distill.monitoring.drift import drift
from kb_distill.monitoring.usage import usage
from kb_distill.server.options import Options
from kb_distill.server.refusals import Refusal, json_body
from kb_distill.server.service import AnswerService
from kb_distill.store import Store
from kb_distill.store.versions import find_version, roll_back, starter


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

    @router.get("/health")
    def health() -> Any:
        with kb.store() as store:
            watched = {"usage": usage(store), "drift": drift(store), "trial": trial.compare(store)}
            choices = {"has_starter": bool(starter(store)), "previous": _previous(store)}
        versions = [asdict(version) for version in kb.versions()]
        return watched | choices | {"status": asdict(kb.status()), "versions": versions}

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
    def rollback(to: str | None = None) -> Any:
        with kb.store() as store:
            previous = _previous(store)
        if to not in (None, previous):
            raise Refusal(409, "changed", "Another version has become active meanwhile.")
        if previous:
            load(previous)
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


def _previous(store: Store) -> str | None:
    """What a rollback would make active, found by rehearsing one."""
    with suppress(KBError, sqlite3.OperationalError), store.transaction() as db:
        name = roll_back(store)
        db.rollback()
        return name
    return None
