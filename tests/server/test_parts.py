import re
import socket
from typing import get_args

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kb_distill.cli import main
from kb_distill.core.errors import KBError
from kb_distill.core.results import Answer, Form, Layout, Nearby, Part, Source
from kb_distill.server.access import RateLimit, choose_keys, host_allowed
from kb_distill.server.deny_list import DenyList
from kb_distill.server.markdown import Renderer
from kb_distill.server.options import Options


@pytest.mark.parametrize(
    ("header", "bound", "allowed"),
    [
        ("localhost:8000", "127.0.0.1", True),
        ("[::1]:8000", "127.0.0.1", True),
        ("Docs.Example", "127.0.0.1", True),
        ("localhost.example:8000", "127.0.0.1", False),
        ("127.0.0.1@other.example", "127.0.0.1", False),
        ("", "127.0.0.1", False),
        ("192.0.2.1", "127.0.0.1", False),
        ("192.0.2.1:8000", "0.0.0.0", True),
        ("other.example", "0.0.0.0", False),
    ],
)
def test_host_names(header, bound, allowed):
    assert host_allowed(header, Options(host=bound, allow_host=("docs.example",))) == allowed


def test_keys():
    first, second = (choose_keys({"KB_DISTILL_API_KEY": ""}, "localhost") for _ in range(2))
    assert len({*first.by_role.values(), *second.by_role.values()}) == 4
    assert first.role("Bearer ") is None and first.by_role["read"] not in repr(first)
    assert choose_keys({"KB_DISTILL_API_KEY": "k"}, "localhost").by_role == {"read": "k"}
    with pytest.raises(KBError, match="at least 16"):
        choose_keys({"KB_DISTILL_API_KEY": "k"}, "0.0.0.0")
    with pytest.raises(KBError, match="the same"):
        choose_keys({"KB_DISTILL_API_KEY": "k", "KB_DISTILL_ADMIN_KEY": "k"}, "localhost")


def test_the_rate_limit_refills_for_each_key():
    now = [0.0]
    limit = RateLimit(2, lambda: now[0])
    assert [limit.wait("read") for _ in range(3)] + [limit.wait("admin")] == [0, 0, 30, 0]
    now[0] = 30
    assert [limit.wait("read") for _ in range(2)] == [0, 30]


def test_mistakes_at_the_start_are_explained(own, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, says in [
            (["--port", taken.getsockname()[1]], "another --port"),
            (["--deny", tmp_path / "none.txt"], "deny list"),
            (["--port", 0, "--candidate", "v1"], "active already"),
            (["--port", 0, "--candidate", "v2", "--share", 20], "between 0 and 1"),
            (["--kb", tmp_path / "none"], "kb-distill ingest"),
            (["--watch", tmp_path / "none"], "not a folder"),
            (["--exclude", "*.md"], "--watch PATH"),
            (["--watch", own.folder], "knowledge base's own"),
        ]:
            result = CliRunner().invoke(
                main,
                ["serve", *map(str, ["--kb", own.folder, *arguments])],
                env={"KB_DISTILL_API_KEY": "only-to-ask", "KB_DISTILL_ADMIN_KEY": None},
            )
            assert result.exit_code == 1 and says in result.stderr


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("The PROJECT\n  zoë's plan", "The ███████\n  ███'s plan"),
        ("ｐｒｏｊｅｃｔ-Z\u200boe", "████████████"),
        ("project zoes, subproject zoe", "project zoes, subproject zoe"),
        ("用C++写的机密文件", "用███写的██文件"),
    ],
)
def test_the_deny_list(text, shown):
    assert DenyList(["Project Zoe", "c++", "机密", " "]).filter(text) == shown


def test_half_of_a_denied_phrase_is_denied_too():
    assert DenyList(["red shed"]).filter_part("shed door", "the red shed door") == "████ door"


PIECES = [
    "![a](//b)",
    "<b>",
    "`",
    "```",
    "\n",
    "\r",
    "*",
    "# ",
    "&lt;",
    "\\",
    "x",
    " ",
    "](",
    "1. ",
    "- ",
    "_",
    "=",
]
MARKUP = st.lists(st.sampled_from(PIECES), min_size=1).map("".join)


@given(MARKUP, MARKUP, MARKUP, st.sampled_from(get_args(Layout)), st.sampled_from(get_args(Form)))
def test_a_documents_markup_stays_text_in_a_chat(phrase, quote, section, layout, form):
    sources = [Source("a.md", None, section, quote, None)]
    parts = [Part(quote, "prose", [0]), Part(f"\n{phrase}", layout, [0])]
    answer = Answer("?", phrase, "student", 1, False, 0, sources, quote, form, parts, read_as=quote)
    refusal = Answer("?", None, "none", 0, False, 0, [], nearest=[Nearby("a", 1, section, quote)])
    for text in (Renderer().rest(answer), Renderer().rest(refusal)):
        tokens = [t for block in MarkdownIt().parse(text) for t in block.children or [block]]
        kinds = {token.type.removesuffix("_open").removesuffix("_close") for token in tokens}
        breaks, ours = {"softbreak", "hardbreak"}, {"strong"} if layout == "heading" else set()
        assert kinds <= {"paragraph", "blockquote", "fence", "code_inline", "text"} | breaks | ours


def test_steps_read_as_steps_in_a_chat():
    parts = [
        Part("To stop:\n1. Run `halt`.\n2. Wait.", "prose", [0]),
        Part("\n\na *b*", "code", [0]),
    ]
    source = Source("a.pdf", 3, "Stop", "", None)
    answer = Answer("?", "x", "student", 1, False, 0, [source], "x", "extract", parts)
    assert MarkdownIt().render(Renderer().rest(answer)).replace("\n", "") == (
        "<p>To stop:<br />1. Run <code>halt</code>.<br />2. Wait.</p><pre><code>a *b*</code></pre>"
        "<blockquote><p>a.pdf, page 3, Stop</p></blockquote><p>Quoted from the documents.</p>"
    )


def test_help_opens_with_what_a_newcomer_needs_and_hides_nothing():
    def listed(*arguments):
        text = CliRunner().invoke(main, [*arguments, "--help"]).stdout
        return re.findall(r"^  ([a-z-]+)", text.partition("\nOptions:")[2], re.MULTILINE)

    commands = [name for name in listed() if not name.startswith("-")]
    assert commands[:5] == ["ingest", "ask", "chat", "serve", "status"]
    assert sorted(commands) == sorted(main.commands)
    options = listed("ingest")
    assert options[0] == "--budget" and options.index("--prune") < options.index("--alpha")
    own = [p.opts[0] for p in main.commands["ingest"].params if p.opts[0].startswith("-")]
    assert sorted(options) == sorted([*own, "-h"])


def test_help_in_a_chat_is_no_question_for_the_book(own):
    typed = "Help\nWhere is the balx kept?\n"
    result = CliRunner().invoke(main, ["chat", "--kb", str(own.folder)], input=typed)
    assert "A follow-up" in result.stderr and result.stdout.startswith("bay 0")
