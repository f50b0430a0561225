"""Opens a document at a citation: a PDF at its page, anything else at its passage."""

import base64
import io
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import pypdfium2 as pdfium
from fastapi import APIRouter
from PIL import Image, ImageDraw
from pydantic import BaseModel, Field

from kb_distill.core.errors import KBError
from kb_distill.documents.files import file_digest
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.server.deny_list import DenyList
from kb_distill.server.refusals import Refusal, json_body
from kb_distill.store import StoredChunk, StoredDocument

_CHUNKS = 8  # on a sheet, where the format has no pages
_PIXELS = 1800  # on a picture's longer side
_MARKER = (255, 214, 0, 80)
_PDFIUM = threading.Lock()  # it is not thread-safe


class Place(BaseModel):
    doc: str
    page: int | None = Field(None, ge=1)  # without it, the sheet that holds the quote
    quote: str = Field("", max_length=10_000)


def routes(kb: KnowledgeBase, deny: DenyList) -> APIRouter:
    router = APIRouter()

    @router.post("/document")
    def sheet(body: Annotated[Place, json_body(Place)]) -> Any:
        with kb.store() as store, store.transaction(write=False):
            document = next((d for d in store.documents() if deny.filter(d.name) == body.doc), None)
            chunks = [c for c in store.chunks() if document and c.doc == document.name]
        if not (document and chunks):
            raise Refusal(404, "not_found", "That document has been removed.")
        paged = any(chunk.pages for chunk in chunks)
        if paged:
            count = max(chunk.page_end or 1 for chunk in chunks)
            number = min(body.page or 1, count)
            parts = _on_page(chunks, number, deny)
        else:
            count = (len(chunks) - 1) // _CHUNKS + 1
            holding = (n for n, chunk in enumerate(chunks) if body.quote in deny.filter(chunk.text))
            number = min(body.page or next(holding, 0) // _CHUNKS + 1, count)
            own = chunks[(number - 1) * _CHUNKS : number * _CHUNKS]
            parts = [(chunk, deny.filter(chunk.text)) for chunk in own]
        # The output filter cannot black out a picture.
        picture = None if deny.on else _picture(document, number, body.quote)
        return {
            "page": number,
            "pages": count,
            "paged": paged,
            "passages": [{"section": deny.filter(c.section or ""), "text": t} for c, t in parts],
            "picture": picture,
        }

    return router


def _on_page(
    chunks: Sequence[StoredChunk], number: int, deny: DenyList
) -> list[tuple[StoredChunk, str]]:
    """Filtered whole and then cut, since a phrase may run over the end of a page."""
    return [
        (chunk, deny.filter(chunk.text)[start:end].strip())
        for chunk in chunks
        for edges in [pairwise([*(page.offset for page in chunk.pages), len(chunk.text)])]
        for page, (start, end) in zip(chunk.pages, edges, strict=True)
        if page.page == number
    ]


@lru_cache(maxsize=64)
def _digest(path: Path, size: int, changed: int) -> str:
    return file_digest(path)


def _picture(document: StoredDocument, number: int, quote: str) -> dict[str, Any] | None:
    """None unless the file is the very PDF that was read, and needs no password."""
    path = Path(document.path)
    if path.suffix.lower() != ".pdf":
        return None
    try:
        found = path.stat()
        if _digest(path, found.st_size, found.st_mtime_ns) != document.sha256:
            return None
        with _PDFIUM, closing(pdfium.PdfDocument(path)) as pdf:
            picture, top = _marked(pdf[number - 1], quote)
    except OSError, KBError, pdfium.PdfiumError:
        return None
    picture.save(data := io.BytesIO(), "JPEG", quality=85)
    url = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
    return {"url": url, "quote_at": top / picture.height}


def _marked(page: pdfium.PdfPage, quote: str) -> tuple[Image.Image, int]:
    """The page with the quote marked, and how far down that begins."""
    with closing(page.render(scale=_PIXELS / max(page.get_size()))) as bitmap:
        picture, place = bitmap.to_pil().convert("RGB").copy(), bitmap.get_posconv(page).to_bitmap
    text, pen = page.get_textpage(), ImageDraw.Draw(picture, "RGBA")
    words = " ".join(quote.replace("`", "").split())
    found = text.search(words).get_next() if words else None
    tops = []
    for index in range(text.count_rects(*found) if found else 0):
        left, bottom, right, top = text.get_rect(index)
        xs, ys = zip(place(left - 1, top + 2), place(right + 1, bottom - 2), strict=True)
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), _MARKER)
        tops.append(min(ys))
    return picture, min(tops, default=0)
