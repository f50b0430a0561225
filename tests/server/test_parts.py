import socket

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kb_distill.cli import main
from kb_distill.errors import KBError
from kb_distill.server.access import RateLimit, choose_keys, host_allowed
from kb_distill.server.chat import as_markdown
from kb_distill.server.deny_list import DenyList
from kb_distill.server.follow_ups import Turn, stand_alone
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
        ]:
            result = CliRunner().invoke(
                main, ["serve", *map(str, ["--kb", own.folder, *arguments])]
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


PIECES = ["![a](//b)", "<b>", "`", "```", "\n", "\r", "*", "# ", "&lt;", "\\", "x", " ", "]("]
MARKUP = st.lists(st.sampled_from(PIECES), min_size=1).map("".join)


@given(MARKUP, MARKUP, MARKUP)
def test_a_documents_markup_stays_text_in_a_chat(answer, quote, section):
    source = {"doc": "a.md", "page": None, "section": section, "quote": quote}
    reply = {"notice": None, "answer": answer, "sources": [source]}
    text = as_markdown(reply | {"answered_by": "student", "confidence": 1})
    tokens = [t for block in MarkdownIt().parse(text) for t in block.children or [block]]
    kinds = {token.type.partition("_")[0] for token in tokens}
    assert kinds <= {"paragraph", "blockquote", "fence", "text"}


@pytest.mark.parametrize(
    ("earlier", "question", "read_as"),
    [
        (["How do I install it on Linux?"], "and on Windows?", "How do I install it on Windows?"),
        (["How do I get to the menu?"], "on Windows?", "How do I get to the menu on Windows?"),
        (
            ["What colour is the cable warden's cap?", "What about the ramp hand?"],
            "and the crossing master?",
            "What colour is the crossing master's cap?",
        ),
        (
            ["What does the flywheel weigh?"],
            "How do I stop it?",
            "How do I stop the flywheel?",
        ),
        (["How many passengers can she take?"], "and cars?", "How many cars can she take?"),
        (["When is the cable replaced?"], "Who made it?", "Who made the cable?"),
        (["Hi"], "about fares", None),
        (["如何在Linux上安装？"], "那Windows呢？", "如何在Windows上安装？"),
        (["Who made the cable?"], "And who runs the service?", None),
        (["Who made the cable?"], "lost property", None),
        (["Who made the cable?"], "How long does it take to get across Orrow Sound?", None),
        (["Who made the cable?"], "Will it rain in Paris tomorrow?", None),
    ],
)
def test_follow_ups(site, earlier, question, read_as):
    retriever = site.desk.follower.now().retriever
    assert stand_alone(question, [*map(Turn, earlier)], retriever) == (read_as or question)
