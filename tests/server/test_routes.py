import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families
from scripted_server import command, eventually, serving

from kb_distill.server import bodies
from kb_distill.server.options import MAX_BODY_BYTES

CROSSING = "How long does an ordinary crossing take?"
GATE = "Who locks the boathouse gate?"


def user(content):
    return {"role": "user", "content": content}


@pytest.fixture(scope="module")
def client(running):
    key = running.keys.by_role["read"]
    with openai.OpenAI(base_url=f"{running.url}/v1", api_key=key, max_retries=0) as client:
        yield client


def test_an_answer_comes_with_its_passage_and_is_counted(site):
    reply = site.ask(CROSSING)
    (source,) = reply["sources"]
    assert (reply["answered_by"], reply["escalated"], reply["version"]) == ("student", False, "v1")
    assert (source["doc"], source["page"]) == ("handbook.pdf", 1)
    assert source["quote"] in source["passage"] and "eleven minutes" in source["passage"]
    declined = site.ask("Which enzyme digests lactose?")
    assert (declined["answer"], declined["sources"], declined["notice"]) == (None, [], None)
    families = {f.name: f for f in text_string_to_metric_families(site.call("/metrics").text)}
    counted = {s.labels["answered_by"] for s in families["kb_distill_answers"].samples}
    assert counted >= {"student", "none"}


@pytest.mark.parametrize(
    "path", ["/ask", "/v1/models", "/metrics", "/admin/health", "/document", "/docs"]
)
@pytest.mark.parametrize("key", [None, "wrong", "clé"])
def test_without_the_key_nothing_opens(site, path, key):
    response = site.call(path, role=key)
    assert (response.status, response.json["error"]["code"]) == (401, "invalid_api_key")


@pytest.mark.parametrize(
    "path", ["promote", "rollback", "trial", "pairs/1", "corrections/1", "undo/1", "ingest"]
)
def test_the_read_key_changes_nothing(site, path):
    assert site.call(f"/admin/{path}", {"version": "v2", "verdict": "reject"}).status == 403


def test_the_page_is_open_to_its_own_host_and_origin_alone(site):
    page = site.call("/", role=None, Origin="http://elsewhere.example")
    assert page.status == site.call("/healthz", role=None).status == 200
    assert "script-src 'self';" in page.headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in page.headers
    assert site.call("/static/..%2Fapp.py", role=None).status == 404
    assert site.call("/v1/models", Host="elsewhere.example").json["error"]["code"] == "invalid_host"


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (b"{", "Invalid JSON"),
        (b'{"question": "\\ud800"}', "Invalid JSON"),
        ({}, "question: Field required"),
        ({"question": " "}, "empty"),
        ({"question": "why " * 300}, "over 1000 characters"),
        ({"question": "🦩" * 1000}, "tokens"),
        ({"question": "Why?", "route": "oracle"}, "route"),
    ],
)
def test_a_bad_question_is_explained(site, body, says):
    response = site.call("/ask", body)
    assert response.status == 400 and says in response.json["error"]["message"]


def test_a_large_body_is_refused_whether_or_not_it_is_announced(site):
    assert site.call("/ask", b"", **{"Content-Length": str(MAX_BODY_BYTES + 1)}).status == 413
    connection = HTTPConnection(site.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {site.keys.by_role['read']}"}
    connection.request("POST", "/ask", iter([b" " * (MAX_BODY_BYTES + 1)]), headers)
    assert connection.getresponse().status == 413
    connection.close()


def test_a_half_sent_body_times_out(site, monkeypatch):
    monkeypatch.setattr(bodies, "_PATIENCE", 0.3)
    with closing(site.connect("POST", "/ask", 100)) as connection:
        connection.send(b'{"question": ')
        response = connection.getresponse()
        assert (response.status, response.headers["Connection"]) == (408, "close")


def test_a_half_sent_body_does_not_hold_up_a_stop(own, monkeypatch):
    monkeypatch.setattr(bodies, "_PATIENCE", 3600)
    with serving(own) as other:
        connection = other.connect("PUT", "/admin/documents?name=a.md", 100)
        connection.send(b"Half")
        eventually(lambda: list(own.folder.glob("uploads/*")))
    with closing(connection):
        assert json.load(connection.getresponse())["error"]["code"] == "stopping"
    assert list(own.folder.glob("uploads/*")) == []


def test_openai_gets_the_same_answer_streamed_or_not(client):
    assert "kb-distill" in [model.id for model in client.models.list()]
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}
    messages = [
        {"role": "system", "content": "Answer in French."},
        user([{"type": "text", "text": CROSSING}, picture]),
    ]
    sent = {"model": "gpt-4o", "messages": messages, "temperature": 2, "extra_body": {"odd": 1}}
    whole = client.chat.completions.create(**sent)
    content = whole.choices[0].message.content
    assert whole.answer in content and "handbook.pdf, page 1" in content
    assert (whole.answered_by, whole.question) == ("student", CROSSING)
    with client.chat.completions.stream(**sent, stream_options={"include_usage": True}) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        assert stream.get_final_completion().choices[0].message.content == content
    assert chunks[-2].sources == whole.sources and chunks[-2].choices[0].finish_reason == "stop"


def test_openai_raises_its_own_errors(client):
    with pytest.raises(openai.BadRequestError, match="role user"):
        client.chat.completions.create(model="kb-distill", messages=[], stream=True)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_a_follow_up_is_read_with_its_history(client):
    messages = [
        user("How many tokens does a car pay?"),
        {"role": "assistant", "content": None, "tool_calls": []},
        user("and a lorry?"),
    ]
    reply = client.chat.completions.create(model="kb-distill", messages=messages)
    assert reply.read_as == "How many tokens does a lorry pay?"
    assert "a lorry twenty-four" in reply.sources[0]["passage"]


@pytest.mark.parametrize("path", ["/ask", "/v1/chat/completions"])
def test_denied_phrases_never_leave(site, path):
    question = "What is the name of the present vessel, the patient heron?"
    text = site.call(
        path, {"question": question, "messages": [user(question)], "stream": True}
    ).text
    assert "flat steel pontoon" in text
    assert not [word for word in ("patient", "heron", "dunlin") if word in text.lower()]


def test_a_refusal_shows_the_nearest_passages_in_a_chat(client):
    reply = client.chat.completions.create(model="kb-distill", messages=[user("Who won in 1966?")])
    content = reply.choices[0].message.content
    assert content.startswith("The documents don't say.") and len(reply.nearest) == 3
    assert content.count("> handbook.pdf, page") == 3


def test_an_extract_is_filtered_and_logs_only_its_main_passage(site):
    reply = site.ask("what is the present vessel and who made the cable?")
    assert (reply["form"], reply["answer"]) == ("extract", reply["reply"])
    assert "the ███████ █████, is a flat" in reply["reply"] and "Tarrowgate" in reply["reply"]
    assert "".join(part["text"] for part in reply["parts"]) == reply["reply"]
    assert "Heron" not in json.dumps(reply)
    logged = site.logged(reply).answer
    assert ("Tarrowgate" in logged) != ("pontoon" in logged)


VESSEL = "The vessel is the Patient Heron, a flat steel pontoon."
WRITTEN = f"{VESSEL} She has two Voith propellers. She is licensed for 86 passengers."


def test_a_written_reply_is_streamed_checked_and_filtered(client, dictate):
    heard = threading.Event()
    dictate(WRITTEN, pause=lambda said: said != WRITTEN or heard.wait(60) or 1 / 0)
    sent = {"model": "kb-distill-written", "messages": [user("describe the present vessel")]}
    chunks = []
    for chunk in client.chat.completions.create(**sent, stream=True):
        chunks.append(chunk)
        if "pontoon" in (chunk.choices[0].delta.content or ""):
            heard.set()  # only now does the teacher go on
    content = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert content.startswith("The vessel is the ███████ █████, a flat steel pontoon. \\[1] She is")
    assert (chunks[-1].form, chunks[-1].withheld) == ("written", 1)
    assert not [word for word in ("Heron", "Voith") if word in "".join(map(str, chunks))]
    assert client.chat.completions.create(**sent).choices[0].message.content == content


def test_a_teacher_that_fails_in_the_middle_ends_the_stream_with_an_error(site, dictate):
    dictate(WRITTEN, pause=lambda said: said != WRITTEN or 1 / 0)
    body = {"question": "describe the present vessel", "written": True, "stream": True}
    *events, done = site.call("/ask", body).text.strip().split("\n\n")
    first, last = (json.loads(event.removeprefix("data: ")) for event in events)
    assert "pontoon" in first["sentence"]["text"] and last["error"]["code"] == "interrupted"
    assert done == "data: [DONE]"
    assert "not available" in site.call("/ask", body | {"stream": False}).json["notice"]
    assert site.call("/ask", body | {"route": "student"}).status == 400


def test_a_slow_teacher_holds_up_only_its_own_queue(site):
    body = {"question": GATE, "route": "teacher"}
    with ThreadPoolExecutor() as pool, site.holding(site.service.slow):
        waiting = [pool.submit(site.call, "/ask", body) for _ in range(3)]
        site.wait_for('queued{queue="teacher"} 3.0')
        refused = site.call("/ask", body)
        assert refused.status == 503 and int(refused.headers["Retry-After"]) > 0
        assert site.ask(CROSSING)["answered_by"] == "student"
        assert not any(future.done() for future in waiting)
    assert [future.result().json["answered_by"] for future in waiting] == ["teacher"] * 3


def test_a_full_queue_refuses_and_the_rest_get_their_own_replies(site):
    questions = [f"Which enzyme digests lactose {number}?" for number in range(6)]
    with ThreadPoolExecutor(6) as pool, site.holding(site.service.quick):
        replies = pool.map(site.ask, questions)
        site.wait_for('queued{queue="all"} 6.0')
        assert site.call("/ask", {"question": CROSSING}).json["error"]["code"] == "queue_full"
        assert site.call("/healthz").status == 200
    assert [reply["question"] for reply in replies] == questions


def test_a_question_whose_client_has_left_is_dropped(site):
    connection = HTTPConnection(site.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {site.keys.by_role['read']}"}
    with site.holding(site.service.quick):
        connection.request("POST", "/ask", json.dumps({"question": CROSSING}), headers)
        site.wait_for('queued{queue="all"} 1.0')
        connection.close()
        for _ in range(3):  # turns of the server's loop, in which it hears of that
            site.call("/healthz")
    site.wait_for('responses_total{status="499"} 1.0')


def test_a_question_becomes_a_pair_only_if_an_admin_accepts_it(site):
    site.kb.promote("v2")
    kept, dropped = (site.ask(f"Who {verb} the boathouse gate?") for verb in ("secures", "shuts"))
    assert site.logged(dropped).answered_by == "teacher"
    waiting = {item["id"] for item in site.call("/admin/review", role="admin").json["asked"]}
    assert {kept["id"], dropped["id"]} <= waiting
    site.call(f"/admin/corrections/{dropped['id']}", {"verdict": "reject"}, "admin")
    pair = site.call(f"/admin/corrections/{kept['id']}", {"verdict": "accept"}, "admin").json[
        "pair"
    ]
    assert site.logged(dropped) is None and site.kb.pairs()[-1].question == kept["question"]
    site.call(f"/admin/pairs/{pair}", {"verdict": "reject"}, "admin")
    with site.kb.store() as store:
        assert pair not in [stored.id for stored in store.pairs(rejected=True)]


def test_promotion_and_rollback_drop_no_question(site):
    with ThreadPoolExecutor() as pool, site.holding(site.service.quick):
        before = pool.submit(site.ask, GATE)
        site.wait_for('queued{queue="all"} 1.0')
        subprocess.run(command(site.kb, "promote", "v2"), check=True)
        site.service.reloader.unload_unused(site.service.reloader.now())
    assert (before.result()["version"], before.result()["escalated"]) == ("v1", False)
    after = site.ask(GATE)
    assert (after["version"], after["escalated"]) == ("v2", True)
    assert site.call("/admin/rollback", {}, "admin").json == {"active_version": "v1"}
    assert site.ask("Which enzyme digests lactose?")["version"] == "v1"
    assert "no version v9" in site.call("/admin/promote", {"version": "v9"}, "admin").text


def test_a_rollback_names_its_target_and_goes_nowhere_else(site):
    site.kb.promote("starter")
    site.kb.promote("v1")
    assert [site.admin("health").json["previous"] for _ in range(2)] == ["starter"] * 2
    assert site.admin("rollback?to=v2", {}).status == 409
    assert site.admin("rollback?to=starter", {}).json == {"active_version": "starter"}
    assert site.ask(GATE)["version"] == "starter"


def test_a_citation_opens_its_document_through_the_filter(site):
    sheet = site.call("/document", {"doc": "handbook.pdf", "page": 1}).json
    text = " ".join(passage["text"] for passage in sheet["passages"])
    assert "███████ █████, is a flat" in text and "Mellick" not in text
    assert (sheet["pages"], sheet["picture"]) == (6, None)
    sheet = site.call("/document", {"doc": "stores.md", "quote": "kept in bay 17."}).json
    assert (sheet["page"], sheet["pages"], sheet["passages"][1]["section"]) == (3, 5, "Store 17")
    assert site.call("/document", {"doc": str(site.kb.folder / "kb.sqlite")}).status == 404


def test_a_trial_keeps_each_user_on_one_version(site):
    assert site.call("/admin/trial", {"version": "v2", "share": 0.5}, "admin").status == 200
    trial = site.service.reloader.now().trial
    users = {trial.version_for(str(number)): str(number) for number in range(40)}
    for version in ("v1", "v1", "v2"):
        reply = site.ask(GATE, user=users[version])
        assert site.logged(reply).version == reply["version"] == version
    compared = site.call("/admin/health", role="admin").json["trial"]
    assert (compared["active"]["users"], compared["active"]["questions"]) == (1, 2)
    lead = compared["measures"]["fallback"]["lead"]
    assert lead["value"] == 100 and lead["low"] < 0  # two users prove nothing


def test_removed_text_leaves_the_log_and_even_a_waiting_answer(site, notes):
    earlier = site.ask(GATE)
    assert earlier["sources"][0]["doc"] == "notes.md" and site.logged(earlier)
    assert "PWNED" not in earlier["answer"]
    with ThreadPoolExecutor() as pool, site.holding(site.service.slow):
        waiting = pool.submit(site.ask, GATE, route="teacher")
        site.wait_for('queued{queue="teacher"} 1.0')
        subprocess.run(command(site.kb, "remove", "notes.md"), check=True)
    assert "notes.md" not in json.dumps(waiting.result())
    assert site.logged(earlier) is None
    site.kb.ingest(notes, index_only=True)
    assert site.ask(GATE)["sources"][0]["doc"] == "notes.md"
