"""The commands that put a knowledge base in front of people and their assistants."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from kb_distill.cli.common import command, show
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.server.access import VARIABLES, choose_keys
from kb_distill.server.options import Options

_ROLES = {"read": "To ask", "admin": "To ask, add documents and review"}


@command
@click.option(
    "--watch", type=click.Path(path_type=Path), help="A folder whose documents are followed."
)
@click.option("--exclude", metavar="GLOB", multiple=True, help="Pass over these, in that folder.")
@click.option("--host", default=Options.host, help="0.0.0.0 lets other machines in.")
@click.option("--port", type=click.IntRange(0, 65535), default=Options.port, help="0 picks one.")
@click.option("--allow-host", metavar="NAME", multiple=True, help="Another name to answer to.")
@click.option(
    "--rate-limit",
    type=click.IntRange(1),
    default=Options.rate_limit,
    help="Requests a minute, for each key.",
)
@click.option(
    "--queue", type=click.IntRange(2, 1000), default=Options.queue, help="Questions held at once."
)
@click.option("--deny", type=click.Path(path_type=Path), help="Phrases to black out, one a line.")
@click.option("--log/--no-log", default=Options.log, help="Keep questions, masked, and feedback.")
@click.option(
    "--log-sample",
    type=click.FloatRange(0, 1),
    default=Options.log_sample,
    help="The share of questions kept.",
)
@click.option(
    "--log-days", type=click.FloatRange(0), default=Options.log_days, help="For how long."
)
@click.option("--candidate", metavar="VERSION", help="Starts an A/B trial of this version.")
@click.option("--share", default=Options.share, help="Of users, that the candidate answers.")
def serve(kb: KnowledgeBase, as_json: bool, **chosen: Any) -> None:
    """Serve the web page and an OpenAI-compatible API.

    The key to ask is $KB_DISTILL_API_KEY, and the key to add documents and review is
    $KB_DISTILL_ADMIN_KEY. Without the first, keys are generated and shown as links.
    """
    from kb_distill.server.running import Server

    options = Options(**chosen)
    keys = choose_keys(os.environ, options.host)
    server = Server(kb, options, keys)
    links = {role: f"{server.url}/#key={keys.by_role[role]}" for role in keys.generated}
    lines = [f"Serving {kb.folder} at {server.url}. Ctrl-C stops it."]
    for role, purpose in _ROLES.items():
        how = f"use the key in {VARIABLES[role]}" if role in keys.by_role else None
        lines.append(
            f"  {purpose}: {links.get(role) or how or f'set {VARIABLES[role]} and restart'}"
        )
    show(as_json, {"url": server.url, "links": links}, "\n".join(lines))
    # uvicorn raises the signal again once it has stopped, and the log must still be written out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.run()


@command
def mcp(kb: KnowledgeBase, as_json: bool) -> None:
    """Give an assistant the tools ask and search, over MCP.

    The assistant starts this command, and speaks to it on standard input and output. Give --kb as
    an absolute path.
    """
    from kb_distill.server.mcp_tools import build_server

    build_server(kb).run()
