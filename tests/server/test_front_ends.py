"""Chat front ends and assistants. Each prompt opens as that front end's default does."""

import asyncio
import json
import os

import openai
import pytest
from mcp import Client, StdioServerParameters
from scripted_server import command

from kb_distill.server.mcp_tools import build_server

ASKED = "Where is the balx kept?"
HISTORY = (
    f"<chat_history>\nUSER: {ASKED}\nASSISTANT: bay 0\n\n> stores.md, Store 0\n</chat_history>"
)
CONTINUE = "Given the following... please reply with a title for the chat that is 3-4 words.\n\n"


def task(field):
    """As Open WebUI lays one out."""
    rules = "- Be brief.\n" * 100
    return f'### Task:\nIn any words.\n{rules}JSON format: {{ "{field}": "..." }}\n{HISTORY}'


@pytest.fixture
def say(site):
    def say(*messages, stream=False):
        sent = [{"role": role, "content": content} for role, content in messages]
        reply = client.chat.completions.create(model="kb-distill", messages=sent, stream=stream)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content

    key = site.keys.by_role["read"]
    with openai.OpenAI(base_url=f"{site.url}/v1", api_key=key, max_retries=0) as client:
        yield say


def logged(site):
    site.logged({"id": ""})
    with site.kb.store() as store:
        return len(store.recent_queries(1000))


@pytest.mark.parametrize(
    ("role", "prompt", "reply"),
    [
        ("user", task("title"), {"title": ASKED}),
        ("user", task("tags"), {"tags": ["stores.md"]}),
        (
            "user",
            "Provide a concise, 5-word-or-less title for the conversation, using title case."
            "\n\nConversation:\nUser: Who is the Patient Heron?\nAI: The documents don't say.",
            "Who is the ███████ █████?",
        ),
        (
            "system",
            "Please generate a concise, 5-word-or-less title for the conversation.\n\n"
            f'||>User:\n"{ASKED}"\n||>Response:\n"bay 0"',
            ASKED,
        ),
        ("user", f"{CONTINUE}{'Very ' * 30}long", "Very " * 9 + "Very…"),
        ("user", f"{CONTINUE}The documents don't say. These", "A question about the documents"),
    ],
)
def test_a_front_ends_own_prompt_is_met_and_not_logged(site, say, role, prompt, reply):
    before = logged(site)
    expected = reply if isinstance(reply, str) else json.dumps(reply)
    assert say((role, prompt)) == say((role, prompt), stream=True) == expected
    assert logged(site) == before


def test_follow_ups_are_other_questions_that_the_book_answers(site, say):
    reply = say(("user", task("follow_ups")))
    offered = set(json.loads(reply)["follow_ups"])
    assert len(offered) == 3 and offered <= {p.question for p in site.kb.pairs()} - {ASKED}


def test_a_question_about_titles_is_still_a_question(site, say):
    before = logged(site)
    say(("user", "How do I generate a concise title for the chat?"))
    say(("user", '### Task:\nWhere is this kept? <context>{"title": "balx"}</context>'))
    assert logged(site) == before + 2


def test_a_photo_fails_neither_its_own_turn_nor_later_ones(say):
    url = "data:image/jpeg;base64," + "A" * 5_000_000
    photo = ("user", [{"type": "image_url", "image_url": {"url": url}}])
    assert "in words" in (said := say(photo))
    assert say(photo, ("assistant", said), ("user", ASKED)).startswith("bay 0")


def test_an_assistant_asks_and_searches_the_documents_as_they_are_now(own):
    async def converse():
        async with Client(build_server(own)) as client:
            answer = await client.call_tool("ask", {"question": ASKED})
            assert answer.structured_content["answer"] == "bay 0"
            assert "stores.md, Store 0" in answer.content[0].text
            found = await client.call_tool("search", {"query": "grease for the sheaves", "k": 2})
            first, _ = found.structured_content["hits"]
            assert (first["doc"], first["page"]) == ("handbook.pdf", 4)
            assert "handbook.pdf, page 4" in found.content[0].text
            own.remove("stores.md")
            assert "stores.md" not in str(await client.call_tool("ask", {"question": ASKED}))

    asyncio.run(converse())


def test_the_mcp_command_speaks_on_its_standard_streams(own):
    program, *arguments = command(own, "mcp")

    async def converse():
        started = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
        async with Client(started) as client:
            tools = {t.name: t.input_schema["required"] for t in (await client.list_tools()).tools}
            assert tools == {"ask": ["question"], "search": ["query"]}
            refused = await client.call_tool("ask", {"question": " "})
            assert refused.is_error and "empty" in refused.content[0].text

    asyncio.run(converse())
