"""The knowledge base as tools for an assistant, over the Model Context Protocol."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cache
from typing import TYPE_CHECKING, Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from kb_distill.core.errors import KBError
from kb_distill.core.progress import listed
from kb_distill.core.results import Nearby
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.server.markdown import Renderer, quoted_passage
from kb_distill.text.question_file import as_typed

if TYPE_CHECKING:
    from kb_distill.server.reloader import Reloader, Snapshot


_MOST_PASSAGES = 20


def build_server(kb: KnowledgeBase) -> MCPServer:
    with kb.store() as store:
        names = listed([document.name for document in store.documents()], 10) or "none yet"
    about = f"Answers from the user's own documents, with citations. The documents: {names}."
    server = MCPServer("kb-distill", instructions=about, log_level="WARNING")
    models = ThreadPoolExecutor(1, "mcp")  # one thread, since torch keeps buffers for each
    harmless = ToolAnnotations(read_only_hint=True, open_world_hint=False)

    @cache
    def reloader() -> Reloader:
        """At the first call: a client waits only so long for a server to start."""
        from kb_distill.server.reloader import Reloader

        return Reloader(kb)

    def on_current_documents[Result](text: str, work: Callable[[Snapshot, str], Result]) -> Result:
        def run() -> Result:
            typed, now = as_typed(text), reloader().now()
            now.limit.require(typed)
            reloader().unload_unused(now)
            return work(now, typed)

        try:
            return models.submit(run).result()
        except KBError as error:
            raise ToolError(str(error)) from error

    @server.tool(annotations=harmless)
    def ask(question: str) -> CallToolResult:
        """Answer a question from the user's documents, with the passages and pages that support it.

        Ask one whole question, which needs no earlier one. If the documents don't say, the reply
        says so and gives the nearest passages.
        """
        answer = on_current_documents(
            question, lambda now, typed: now.answerer.ask(typed, "auto", now.version(now.active))
        ).answer
        return _result(Renderer().rest(answer), asdict(replace(answer, question=question)))

    @server.tool(annotations=harmless)
    def search(query: str, k: Annotated[int, Field(ge=1, le=_MOST_PASSAGES)] = 5) -> CallToolResult:
        """Find the k passages of the user's documents that best match a question or keywords.

        Each comes whole, with its document, page and section.
        """
        hits = on_current_documents(query, lambda now, typed: now.retriever.search(typed, k))
        found = [Nearby(c.doc, c.page, c.section, c.text) for c in (hit.chunk for hit in hits)]
        return _result("\n\n".join(map(quoted_passage, found)), {"hits": list(map(asdict, found))})

    return server


def _result(markdown: str, fields: dict[str, object]) -> CallToolResult:
    return CallToolResult(
        content=[TextContent(type="text", text=markdown)], structured_content=fields
    )
