"""The routes of the Documents view: uploads, removals and distillation."""

from collections import Counter
from dataclasses import asdict
from os import sep
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from kb_distill.core.errors import KBError
from kb_distill.core.settings import Settings
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.server.ingests import Ingests
from kb_distill.server.options import MAX_UPLOAD_BYTES
from kb_distill.server.refusals import Refusal, json_body
from kb_distill.server.uploads import Uploads
from kb_distill.server.watching import Watcher


class Distillation(BaseModel):
    budget: str = Settings.budget


def routes(kb: KnowledgeBase, ingests: Ingests, watcher: Watcher | None) -> APIRouter:
    router, uploads = APIRouter(prefix="/admin"), Uploads(kb.folder)

    def origin(path: Path) -> str:
        if path.parent == uploads.folder:
            return "uploaded"
        return "watched" if watcher and path.is_relative_to(watcher.folder) else "ingested"

    def listed() -> dict[Path, str]:
        """The name of each document, and of each upload that is not one yet."""
        with kb.store() as store:
            held = {Path(document.path): document.name for document in store.documents()}
        return held | {path: f"uploads/{path.name}" for path in uploads.files() if path not in held}

    def named(name: str) -> Path:
        """Only what is listed can be meant, so a name is never taken for a path."""
        for path, known in listed().items():
            if known == name:
                return path
        raise Refusal(404, "not_found", "There is no such document. It may have been removed.")

    @router.get("/documents")
    def documents() -> Any:
        pending, chunks = ingests.pending(), Counter(chunk.doc for chunk in kb.chunks())
        rows = [
            {
                "name": name,
                "origin": origin(path),
                "chunks": chunks[name],
                "pending": path in pending,
                "missing": not path.exists(),
            }
            for path, name in listed().items()
        ]
        return {
            "documents": rows,
            "status": asdict(kb.status()),
            "watched": str(watcher.folder) if watcher else None,
            "most_bytes": MAX_UPLOAD_BYTES,
        }

    @router.put("/documents")
    async def upload(request: Request, name: str, replace: bool = False) -> Any:
        path = await uploads.save(name, request.stream(), replace=replace)
        ingests.read([path])
        return {"name": path.name}

    @router.post("/documents/read")
    def read_again(name: str) -> Any:
        ingests.read([named(name)])
        return {"name": name}

    @router.delete("/documents")
    def remove(name: str) -> Any:
        path, seen_by = named(name), []
        if origin(path) == "watched" and path.exists():
            raise KBError(f"{name} is in the watched folder. Delete the file there.")
        if ingests.as_json()["doing"] in ("reading", "distilling"):
            message = "Nothing can be removed while documents are read or distilled. Stop, or wait."
            raise Refusal(409, "busy", message)
        if any(chunk.doc == name for chunk in kb.chunks()):
            seen_by = kb.remove(path).seen_by
        if origin(path) == "uploaded":
            path.unlink(missing_ok=True)
        ingests.forget(path)
        return {"seen_by": seen_by}

    @router.get("/ingest")
    def ingest() -> Any:
        def short(note: str) -> str:
            """A file's name need not be valid Unicode, but JSON must."""
            return note.replace(f"{uploads.folder}{sep}", "").encode(errors="replace").decode()

        state = ingests.as_json()
        state["warnings"] += watcher.notes if watcher else []
        notes = {key: list(map(short, state[key])) for key in ("failures", "warnings", "messages")}
        return state | notes | {"error": state["error"] and short(state["error"])}

    @router.post("/ingest")
    def distil(body: Annotated[Distillation, json_body(Distillation)]) -> Any:
        if not listed():
            raise KBError("There is nothing to distil. Add a document first.")
        ingests.distil(body.budget)
        return ingest()

    @router.delete("/ingest")
    def stop() -> Any:
        ingests.stop_distilling()
        return ingest()

    return router
