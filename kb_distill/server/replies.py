"""An answer as it leaves the server: with its passage, and through the output filter."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from kb_distill.results import Answer
from kb_distill.server.deny_list import DenyList

if TYPE_CHECKING:
    from kb_distill.retrieval.search import Hit
    from kb_distill.store import StoredChunk

TEACHER_DOWN = (
    "This question needs the teacher, which is not available, so there is no answer. "
    "These passages are the closest."
)


@dataclass(frozen=True)
class Reply:
    id: str
    answer: Answer  # to the question as it was read
    version: str | None
    chunk: "StoredChunk | None" = None  # that the answer is from
    student_confidence: float | None = None
    closest: "Sequence[Hit]" = field(default=())  # only if the teacher was needed, and down


def as_json(reply: Reply, asked: str, follow_up: bool, deny: DenyList) -> dict[str, Any]:
    """Every route that answers sends what this returns, and nothing else from the documents."""
    answer, passage = reply.answer, reply.chunk.text if reply.chunk else ""

    def filtered(record: dict[str, Any]) -> dict[str, Any]:
        return {k: deny.filter(v) if isinstance(v, str) else v for k, v in record.items()}

    sources = [
        filtered(asdict(source) | {"passage": passage})
        | {"quote": deny.filter_part(source.quote, passage)}
        for source in answer.sources
    ]
    closest = [
        filtered({"doc": c.doc, "page": c.page, "section": c.section, "text": c.text})
        for c in (hit.chunk for hit in reply.closest)
    ]
    return asdict(answer) | {
        "id": reply.id,
        "question": deny.filter(asked),
        "read_as": deny.filter(answer.question) if follow_up else None,
        "answer": answer.answer and deny.filter_part(answer.answer, passage),
        "sources": sources,
        "version": reply.version,
        "notice": TEACHER_DOWN if closest else None,
        "passages": closest,
    }
