"""An answer as it leaves the server: with its passages, and through the output filter."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

from kb_distill.answering.citing import Piece
from kb_distill.answering.replying import Outcome
from kb_distill.core.results import Answer, Layout, Nearby, Source
from kb_distill.server.deny_list import DenyList, blocked_in_either
from kb_distill.store import StoredChunk

TEACHER_DOWN = (
    "This question needs the teacher, which is not available, so there is no answer. "
    "These passages are the closest."
)


@dataclass(frozen=True)
class Reply:
    """Every route that answers sends this or a `Sentence`, and nothing else from the documents."""

    id: str
    answer: Answer
    passages: Sequence[str]  # of each source
    version: str | None
    notice: str | None

    def as_json(self) -> dict[str, Any]:
        record = asdict(self.answer)
        for source, passage in zip(record["sources"], self.passages, strict=True):
            source["passage"] = passage
        closest = record["nearest"] if self.notice else []
        more = {"id": self.id, "version": self.version, "notice": self.notice, "passages": closest}
        return record | more


@dataclass(frozen=True)
class Sentence:
    """A part of a written reply, sent before the rest is ready."""

    text: str
    layout: Layout
    sources: list[Source]


def filtered(outcome: Outcome, deny: DenyList) -> tuple[Answer, list[str]]:
    """The answer and its sources' passages."""
    answer, passages = outcome.answer, [chunk.text for chunk in outcome.chunks]
    texts = [_part(p.text, [passages[n] for n in p.sources], deny) for p in answer.parts]
    # Filtering keeps lengths, so the parts can be cut again from a reply that was filtered whole.
    reply = blocked_in_either(deny.filter(answer.reply or ""), "".join(texts))
    edges = pairwise(accumulate(map(len, texts), initial=0))
    phrase = answer.form == "phrase" and _part(answer.answer or "", passages, deny)
    shown = replace(
        answer,
        question=deny.filter(answer.question),
        read_as=answer.read_as and deny.filter(answer.read_as),
        answer=answer.answer and (phrase or reply),
        reply=answer.reply and reply,
        parts=[replace(p, text=reply[a:b]) for p, (a, b) in zip(answer.parts, edges, strict=True)],
        sources=[
            _source(*cited, deny) for cited in zip(answer.sources, outcome.chunks, strict=True)
        ],
        nearest=[_fields(near, deny) for near in answer.nearest],
        unanswered=list(map(deny.filter, answer.unanswered)),
    )
    return shown, list(map(deny.filter, passages))


def sentence(piece: Piece, deny: DenyList) -> Sentence:
    text = _part(piece.text, [citation.chunk.text for citation in piece.citations], deny)
    return Sentence(text, piece.layout, [_source(c.source, c.chunk, deny) for c in piece.citations])


def _part(text: str, passages: Sequence[str], deny: DenyList) -> str:
    body = text.lstrip()
    passage = next((passage for passage in passages if body in passage), "")
    return text.removesuffix(body) + deny.filter_part(body, passage)


def _source(source: Source, chunk: StoredChunk, deny: DenyList) -> Source:
    return replace(_fields(source, deny), quote=deny.filter_part(source.quote, chunk.text))


def _fields[Record: (Source, Nearby)](record: Record, deny: DenyList) -> Record:
    texts: dict[str, Any] = {
        k: deny.filter(v) for k, v in vars(record).items() if isinstance(v, str)
    }
    return replace(record, **texts)
