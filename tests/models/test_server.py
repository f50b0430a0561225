"""A teacher behind a URL, played by a server on loopback that can be told to misbehave."""

import json
import math
import shutil
import time
from dataclasses import replace
from itertools import pairwise

import pytest
from click.testing import CliRunner
from fault_server import AZURE, KEY, reply
from scripted_ingest import FACT, World, fact

from kb_distill import KBError, KnowledgeBase
from kb_distill.answering import answerer
from kb_distill.answering.remote import RemoteReader
from kb_distill.calibration.held_out import draw_trials, run_trials
from kb_distill.cli import main
from kb_distill.core.chunk import Chunk, PageStart
from kb_distill.evaluation.examining import Examiner
from kb_distill.models import connection
from kb_distill.models.byte_targets import STOP, align, from_bytes, to_bytes
from kb_distill.models.consent import clean_url, confirm, withdraw
from kb_distill.models.content_filter import Filtered
from kb_distill.models.server import Server, check_context, check_server
from kb_distill.store import versions
from kb_distill.store.masked import MaskedCorpus
from kb_distill.teaching import remote
from kb_distill.teaching.labelling import FILTERED, _place
from kb_distill.teaching.rewording import reword
from kb_distill.text.prompting import Message, Prompts

HELLO = [Message("user", "Hello")]
THINGS = ["rope", "oar", "lamp", "bell", "flag", "pump"]
# What it quotes here is also the name of an option.
FLAGGED = {"code": 403, "metadata": {"reasons": ["violence"], "flagged_input": "temperature"}}


def refusal(message, status=400):
    return status, {"error": {"message": message}}


def teaching(body):
    last, read = body["messages"][-1]["content"], len(json.dumps(body))
    thing, bay = (FACT.findall(last) or [("", "yes")])[0]
    draft = f"Question: Where is the {thing} kept?\nAnswer: {bay}"
    return reply(draft if "Excerpt" in last else bay, read=read)


def filtering(word, usual=teaching):
    return lambda body: AZURE if word in body["messages"][-1]["content"] else usual(body)


@pytest.fixture
def manual(tmp_path, monkeypatch):
    World(monkeypatch, teacher=False)
    monkeypatch.setattr("kb_distill.store.pairs.ROUND", 2)  # each chunk has one fact
    monkeypatch.setattr("gc.collect", lambda: 0)  # slow, and there is no model to free
    sections = (
        f"# {thing}\n\nAll through the long winter months: {fact(thing, n)}\n\n"
        for n, thing in enumerate(THINGS)
    )
    (tmp_path / "a.md").write_text("".join(sections))
    return tmp_path / "a.md"


def test_passing_faults_are_outlasted(fake, monkeypatch):
    monkeypatch.setattr(connection, "SECONDS", 0.5)
    fake.script = ["stall", "cut", (429, {}), (500, {})]
    assert Server(fake.url, "m").complete(HELLO, 5).text == "yes"
    assert len(fake.requests) == 5


@pytest.mark.parametrize(
    ("step", "phrase", "requests"),
    [
        ((404, {"error": {"message": f"No model for {KEY}."}}), "does not know the model m", 1),
        (refusal(f"Too long for {KEY}."), "Too long", 2),
        (refusal("Wrong key.", 401), "refused the key", 1),
        (refusal("No access.", 403), "refused the key", 1),
        ((200, {"error": {"code": 401}}), "refused the key", 1),
        (reply([7]), "not that of an OpenAI-compatible", 1),
        ((200, {"hello": "world"}), "not that of an OpenAI-compatible", 1),
    ],
)
def test_lasting_faults_are_named_at_once_without_the_key(fake, step, phrase, requests):
    fake.script, server = [step] * requests, Server(fake.url, "m")
    with pytest.raises(KBError, match=phrase) as caught:
        server.complete(HELLO, 5)
    assert KEY not in str(caught.value) and len(fake.requests) == requests and not fake.waits
    server.complete(HELLO, 5)
    assert fake.requests[-1] == fake.requests[0]  # no option took the blame


@pytest.mark.parametrize("ask", [check_server, lambda server: server.complete(HELLO, 5)])
def test_a_quota_of_a_minute_is_waited_out(fake, ask, capsys):
    fake.usual = lambda body: reply("yes") if sum(fake.waits) > 60 else refusal("Slow down.", 429)
    ask(Server(fake.url, "m"))
    assert 60 < sum(fake.waits) < 120
    assert capsys.readouterr().err.count("Waiting for its quota") == 1


def test_a_servers_own_retry_after_is_kept_to(fake):
    fake.script, fake.retry_after = [refusal("Slow down.", 429)], "3"
    Server(fake.url, "m").complete(HELLO, 5)
    assert fake.waits == [3]


def test_consent_that_ends_during_a_wait_stops_the_retry(fake, tmp_path, monkeypatch):
    confirm(tmp_path, fake.url)
    monkeypatch.setattr(time, "sleep", lambda seconds: withdraw(tmp_path, fake.url))
    fake.script = [refusal("Slow down.", 429)]
    with pytest.raises(KBError, match="may not use the server"):
        Server(fake.url, "m", tmp_path).complete(HELLO, 5)
    assert len(fake.requests) == 1


def test_a_200_that_holds_an_error_is_retried(fake):
    fake.script = [
        (200, {"error": {"code": 502, "message": "The provider is down."}}),
        (200, {"error": "Overloaded."}),
        reply("half an", finish="error"),
    ]
    assert Server(fake.url, "m").complete(HELLO, 5).text == "yes"


def test_a_stream_that_fails_is_retried_only_before_its_first_word(fake):
    down, server = {"error": {"message": "The provider is down."}}, Server(fake.url, "m")
    fake.script = [[down]]
    assert server.complete(HELLO, 5, watch=lambda text: True).text == "yes"
    fake.script = [["No", down]]
    with pytest.raises(KBError, match="provider is down"):
        server.complete(HELLO, 5, watch=lambda text: True)


@pytest.mark.parametrize(
    ("seconds", "slots", "rounds"),
    [(30, 1, [2] * 6), (55, 1, [2] + [1] * 10), (30, 8, [2, 4, 6]), (1, 1, [2, 10])],
)
def test_a_slow_server_is_sent_no_more_than_it_can_finish(
    fake, monkeypatch, seconds, slots, rounds
):
    sent = [0]  # requests so far, whenever the clock is read

    def clock():
        sent.append(len(fake.requests))
        return sum(seconds * math.ceil((b - a) / slots) for a, b in pairwise(sent))

    monkeypatch.setattr(remote, "monotonic", clock)
    fake.usual = lambda body: reply(body["messages"][0]["content"])
    texts = list(map(str, range(12)))
    backend = remote.RemoteBackend(Server(fake.url, "m"))
    spoken = backend.answer([[Message("user", text)] for text in texts], texts)
    assert [one.text for one in spoken] == texts
    assert [b - a for a, b in pairwise(sent) if b > a] == rounds


def test_options_that_a_server_refuses_are_dropped(fake):
    unknown = {"logprobs", "max_tokens", "enable_thinking", "chat_template_kwargs"}

    def strict(body):
        names = sorted(unknown & set(body))
        return refusal(f"Unsupported: {names[0]}") if names else reply("yes")

    fake.usual = strict
    assert Server(fake.url, "m").complete(HELLO, 5, logprobs=True).spelling == []
    assert fake.requests[-1]["max_completion_tokens"] == 5
    assert not {*unknown, "top_logprobs"} & set(fake.requests[-1])
    assert fake.requests[-1]["reasoning_effort"] == "none"


def test_five_log_probabilities_are_taken_where_five_is_the_cap(fake):
    capped = refusal("Invalid value for 'top_logprobs': must be less than or equal to 5.")
    fake.usual = lambda body: capped if body["top_logprobs"] > 5 else reply("a", [(b"a", -0.1)])
    server = Server(fake.url, "m")
    assert all(server.complete(HELLO, 5, logprobs=True).spelling for _ in range(2))
    assert [body["top_logprobs"] for body in fake.requests] == [20, 5, 5]


@pytest.mark.parametrize(
    ("switch", "off", "otherwise"),
    [
        ("reasoning_effort", "none", reply("Hm", finish="length", reasoning="Hm")),
        ("enable_thinking", False, refusal("parameter.enable_thinking must be set to false")),
    ],
)
def test_thinking_is_switched_off_in_each_servers_own_way(fake, switch, off, otherwise):
    fake.usual = lambda body: reply("yes") if body.get(switch) == off else otherwise
    assert Server(fake.url, "m").complete(HELLO, 5).text == "yes"
    assert len(fake.requests) == 1


def test_a_model_that_has_to_think_and_answers_400_when_out_of_tokens(fake):
    spent = refusal("Could not finish the message because max_tokens or model output limit was ...")

    def reasoning(body):
        if "reasoning_effort" in body:
            return refusal("Reasoning is mandatory for this endpoint and cannot be disabled.")
        if "max_tokens" in body:
            return refusal("Unsupported parameter: 'max_tokens'.")
        return reply("yes") if body["max_completion_tokens"] > 1000 else spent

    fake.usual, server = reasoning, Server(fake.url, "m")
    check_server(server)
    assert len(fake.requests) == 4
    fake.script = [spent]  # even with the room, which costs only this reply
    assert [server.complete(HELLO, 5).finished for _ in range(2)] == [False, True]


@pytest.mark.parametrize("streams", [True, False])
def test_content_that_is_a_list_of_parts(fake, streams):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    parts = [thought, {"type": "text", "text": "och"}, {"type": "text", "text": "re"}]
    cut, whole = reply(parts[:2], finish="length"), reply(parts)
    fake.script = [[parts[:2], "re", ""]] if streams else [cut, whole]
    found = Server(fake.url, "m").complete(HELLO, 5, watch=(lambda _: True) if streams else None)
    assert (found.text, found.finished) == ("ochre", True)


@pytest.mark.parametrize(
    "stop", ["<|eot_id|>", "<end_of_turn>", "<turn|>", "<｜end▁of▁sentence｜>", "[EOS]", "[e~["]
)
def test_a_familys_stop_token_ends_an_answer_and_is_text_in_a_document(fake, stop):
    tokens, server = [(b"a", -0.1), (stop.encode(), -0.2)], Server(fake.url, "m")
    fake.script = [reply("a", tokens), reply(f"a{stop}", tokens)]
    for _ in range(2):
        found = server.complete(HELLO, 5)
        assert (found.text, [token for token, _ in found.spelling]) == ("a", [b"a", STOP])
    fake.usual = lambda body: reply(body["messages"][0]["content"])
    assert server.complete([Message("user", f"End with {stop}")], 5).text == f"End with {stop}"
    assert stop not in fake.requests[-1]["messages"][0]["content"]


@pytest.mark.parametrize(
    "step",
    [
        AZURE,
        (403, {"error": FLAGGED}),
        (200, {"error": FLAGGED}),
        refusal("Invalid prompt: your prompt was flagged as potentially violating our policy."),
        (400, {"error": {"code": "data_inspection_failed"}}),
        refusal("Content Exists Risk"),
        reply("Half an", finish="content_filter"),
        [{"error": FLAGGED}],
        ["Half an", {"choices": [{"delta": {}, "finish_reason": "content_filter"}]}],
    ],
)
def test_a_content_filter_is_told_from_other_faults(fake, step):
    fake.script, watch = [step], (lambda text: True) if isinstance(step, list) else None
    with pytest.raises(Filtered):
        Server(fake.url, "m").complete(HELLO, 5, watch=watch, temperature=0)
    assert len(fake.requests) == 1


def test_a_refused_passage_costs_its_chunk_alone(fake, manual, tmp_path, capsys):
    # As the longest, it is also the one with which the context is checked.
    poison = f"All through the long and bitter winter months, mind: {fact('poison', 9)}"
    manual.write_text(f"{manual.read_text()}# Vermin\n\n{poison}\n")
    fake.usual, kb = filtering("poison"), KnowledgeBase(tmp_path / "kb")
    status = kb.ingest(manual, budget="all", teacher_url=fake.url, teacher="m")
    assert (status.pairs, status.active_version, status.dropped[FILTERED]) == (6, "v1", 1)
    assert 'refused a chunk of a.md, "Vermin"' in capsys.readouterr().err
    fake.requests.clear()
    kb.ingest(manual, budget="all")
    assert "poison" not in json.dumps(fake.requests)
    with pytest.raises(KBError, match=r"content filter at .* refused the question"):
        kb.ask("Where is the poison kept?", "teacher")

    fake.usual = filtering("the oar", lambda body: reply("Where might it be found?"))
    with kb.store() as store:
        backend, corpus = remote.RemoteBackend(Server(fake.url, "m")), MaskedCorpus(store)
        reword(store, corpus, backend, Prompts(), math.inf, 0)
        wordings = store.rewordings()
        assert [p.question for p in store.pairs() if not wordings[p.id]] == [
            "Where is the oar kept?"
        ]
        paged = replace(store.chunks()[0], pages=(PageStart(0, 12, None),))
    assert _place(paged) == 'a.md, page 12, "rope"'


def test_a_filter_that_refuses_everything_is_named_and_can_be_changed(fake, manual, tmp_path):
    fake.usual, kb = filtering("kept"), KnowledgeBase(tmp_path / "kb")
    with pytest.raises(KBError, match="content filter refused every chunk"):
        kb.ingest(manual, budget="all", teacher_url=fake.url, teacher="m")
    fake.usual = teaching
    assert kb.ingest(manual, budget="all").pairs == 6

    fake.usual, loaded = filtering("kept"), kb.load()
    with kb.store() as store:
        corpus = MaskedCorpus(store)
        trials = draw_trials(corpus, 0)
    readers = {"teacher": RemoteReader(Server(fake.url, "m"), Prompts(), corpus.masker)}
    done = run_trials("Testing", trials, readers, loaded.retriever.search, math.inf)
    assert [trial.readings["teacher"].sound for trial in done] == [False, False]
    case = Examiner(loaded, None, loaded.retriever.search).case(trials[0].question)
    assert loaded.ask(trials[0].question, "teacher", None, runner=case).answer.answered_by == "none"


def test_a_thinking_model_is_given_room_and_its_thoughts_are_dropped(fake):
    halves = [("赭".encode()[:2], -0.1), ("赭".encode()[2:], -0.2)]
    thoughts = [(b"<think>", -0.5), (b"Hm", -1), (b"</think>", -0.1), (b"\n", -0.1)]
    fake.script = [
        reply("", finish="length", reasoning="Hm"),
        reply("<think>Hm</think>\n赭", thoughts + halves),
    ]
    found = Server(fake.url, "m").complete(HELLO, 5)
    assert (found.text, found.finished) == ("赭", True)
    assert [token for token, _ in found.spelling] == [token for token, _ in halves]
    assert fake.requests[1]["max_tokens"] > 1000


def test_log_probabilities_that_are_all_zero_are_not_believed(fake):
    fake.script = [reply("ab", [(b"a", 0.0), (b"b", 0.0)])]
    assert Server(fake.url, "m").complete(HELLO, 5).spelling == []


@pytest.mark.parametrize("window", [400, 4000])
def test_a_prompt_that_is_silently_cut_is_noticed(fake, window):
    fake.usual = lambda body: reply("yes", read=min(len(json.dumps(body).split()), window))
    conversation = Prompts().answer(Chunk("The hull is ochre.", None), "What colour?")
    if window < 1000:
        with pytest.raises(KBError, match="cuts prompts short"):
            check_context(Server(fake.url, "m"), conversation)
    else:
        check_context(Server(fake.url, "m"), conversation)


def test_a_url_is_tidied_and_holds_no_secret():
    assert clean_url("http://localhost:11434/") == "http://localhost:11434/v1"
    assert clean_url("https://a.example/x/v1/chat/completions") == "https://a.example/x/v1"
    for url in ("localhost:80", "http://me:pw@a.example", "http://a.example?key=1", "http://a:x"):
        with pytest.raises(KBError):
            clean_url(url)


def test_for_azure_the_url_that_works_is_named():
    host = "https://a.openai.azure.com"
    for path in ("/", "/openai/deployments/m", "/openai/deployments/m?api-version=2024-10-21"):
        with pytest.raises(KBError, match=f"use {host}/openai/v1, "):
            clean_url(host + path)
    assert clean_url(f"{host}/openai/v1/") == f"{host}/openai/v1"


def test_soft_targets_cross_where_the_tokens_line_up():
    ids = {b"och": 1, b"re": 2, b"r": 3, b"gr": 4, STOP: 0}
    tops = [(b"ochre", 0.6), (b"green", 0.2), (b"grey", 0.1), (b"blue", 0.05)]
    spelling = [(b"ochre", [(t, math.log(p)) for t, p in tops]), (STOP, [(STOP, math.log(0.9))])]
    rows = align(from_bytes(to_bytes(spelling), 1.0), [1, 2, 0], [b"och", b"re", STOP], ids)
    assert rows == [pytest.approx({1: 0.6, 4: 0.3}), {}, pytest.approx({0: 0.9})]
    # A teacher that answered otherwise has an opinion only up to where the answers part.
    assert align(spelling, [4, 0], [b"gr", STOP], ids) == [rows[0], {}]
    assert align(spelling[1:], [1, 0], [b"och", STOP], ids) == [rows[2], {}]


@pytest.mark.model
def test_the_fallback_sends_stand_ins_and_only_for_its_owner(fake, tmp_path, monkeypatch):
    (tmp_path / "a.md").write_text("For refunds, write to the office at refunds@example.org.")
    kb = KnowledgeBase(tmp_path / "kb")
    options = {"index_only": True, "teacher_url": fake.url, "teacher": "m"}
    options["student"] = "owner/no-starter"  # so that the teacher is needed
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    with pytest.raises(KBError, match="refused the key"):
        kb.ingest(tmp_path / "a.md", **options)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    kb.ingest(tmp_path / "a.md", **options)

    def the_address(body):
        return reply(next(w for w in body["messages"][-1]["content"].split() if "@" in w)[:-1])

    fake.usual, question = the_address, "Which address takes refunds?"
    assert kb.ask(question).answer == "refunds@example.org"
    assert "refunds@" not in json.dumps(fake.requests)
    assert KEY.encode() not in (kb.folder / "kb.sqlite").read_bytes()

    copy, sent = KnowledgeBase(shutil.copytree(kb.folder, tmp_path / "copy")), len(fake.requests)
    with pytest.raises(KBError, match="kb-distill trust"):
        copy.ask(question)
    assert len(fake.requests) == sent
    assert CliRunner().invoke(main, ["trust", fake.url, "--kb", str(copy.folder)]).exit_code == 0
    assert copy.ask(question).answered_by == "teacher"


@pytest.mark.model
@pytest.mark.parametrize("streams", [True, False])
def test_a_server_writes_whole_sentences_from_masked_passages(fake, tmp_path, streams):
    text = "For refunds, write to the office at refunds@example.org. Claims are paid in ten days."
    (tmp_path / "a.md").write_text(text)
    kb, heard = KnowledgeBase(tmp_path / "kb"), []
    kb.ingest(tmp_path / "a.md", index_only=True, teacher_url=fake.url, teacher="m")

    def writing(body):
        address = next(w for w in body["messages"][-1]["content"].split() if "@" in w)
        said = f"<think>Hm.</think>Write to {address} Claims are paid in 3 days. Claims are paid."
        return [*(said[i : i + 7] for i in range(0, len(said), 7)), ""] if streams else reply(said)

    fake.usual = writing
    answer = kb.ask("how do I get refunds", written=True, stream=lambda t, _: heard.append(t))
    assert heard == ["Write to refunds@example.org.", " Claims are paid."]
    assert (answer.reply, answer.withheld) == ("".join(heard), 1)
    assert "refunds@" not in json.dumps(fake.requests)
    fake.script = [["[not in the", " passage]", ""]]
    assert kb.ask("how do I get refunds", written=True).nearest[0].text == text


def test_a_whole_ingest_and_nothing_sent_once_the_address_is_no_longer_current(
    fake, manual, tmp_path, monkeypatch
):
    fake.usual, kb, question = teaching, KnowledgeBase(tmp_path / "kb"), "Where is the oar kept?"
    status = kb.ingest(manual, budget="all", teacher_url=fake.url, teacher="m")
    assert (status.pairs, status.active_version) == (6, "v1")
    assert kb.ask(question, "teacher").answer == "bay 1"

    def trust(*more):
        CliRunner().invoke(main, ["trust", fake.url, "--kb", str(kb.folder), *more])

    sent = len(fake.requests)
    trust("--withdraw")
    with pytest.raises(KBError, match="may not use the server"):
        kb.ask(question, "teacher")
    trust()
    KnowledgeBase(kb.folder).ingest(index_only=True, teacher="local")
    with pytest.raises(KBError, match="may not use the server"):
        kb.ask(question, "teacher")  # as a `chat` that was left open would
    monkeypatch.setattr(answerer, "untrained", lambda kb, ref, *_: (ref.name, None))
    with kb.store() as store:
        active = versions.active_version(store)
    assert KnowledgeBase(kb.folder).load().reader("teacher", active) == "local"
    assert len(fake.requests) == sent
