"""The commands that show what a knowledge base holds."""

from dataclasses import asdict

from kb_distill.cli import display
from kb_distill.cli.common import command, show
from kb_distill.knowledge_base import KnowledgeBase


@command
def chunks(kb: KnowledgeBase, as_json: bool) -> None:
    """List the chunks, in reading order."""
    fields = ("id", "doc", "page", "page_end", "section", "text")
    for chunk in kb.chunks():
        show(as_json, {f: getattr(chunk, f) for f in fields}, display.show_chunk(chunk))


@command
def pairs(kb: KnowledgeBase, as_json: bool) -> None:
    """List the questions and answers that the teacher wrote."""
    fields = ("id", "chunk", "question", "answer", "split", "kind")
    for pair in kb.pairs():
        show(as_json, {f: getattr(pair, f) for f in fields}, display.show_pair(pair))


@command
def status(kb: KnowledgeBase, as_json: bool) -> None:
    """Show what the knowledge base holds, and the student's scorecard."""
    result = kb.status()
    show(as_json, asdict(result), display.show_status(result))
