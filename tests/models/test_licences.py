import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from kb_distill.core.errors import KBError
from kb_distill.models.hub import ModelRef
from kb_distill.models.licences import read_licence, require_consent

OLD, NEW = "a" * 40, "b" * 40
CARDS = {
    ("maker/chat", OLD): "---\nlicense: mit\n---\n",
    ("maker/chat", NEW): "---\nlicense: llama3.2\n---\n",
    ("maker/bare", NEW): None,
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        name, _, rest = self.path[1:].partition("/resolve/")
        commit = rest.partition("/")[0].replace("main", NEW)
        card = CARDS.get((name, commit))
        self.send_response(200 if card else 404)
        if not card:
            missing = "EntryNotFound" if (name, commit) in CARDS else "RepoNotFound"
            self.send_header("X-Error-Code", missing)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{commit}"')
        self.send_header("Content-Length", str(len(card or "")))
        self.end_headers()
        if card and self.command == "GET":
            self.wfile.write(card.encode())

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on loopback, and an empty cache."""
    server = HTTPServer(("127.0.0.1", 0), Hub)
    server.asked = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("metadata", "name", "needs_consent"),
    [
        ("license: apache-2.0", "apache-2.0", False),
        ("license: MIT", "mit", False),
        ("license: [mit, cc-by-4.0]", "mit, cc-by-4.0", False),
        ("license: [mit, cc-by-nc-4.0]", "mit, cc-by-nc-4.0", True),
        ("license: llama3.1", "llama3.1", True),
        ("license: gemma", "gemma", True),
        ("license: other\nlicense_name: qwen-research", "other (qwen-research)", True),
        ('license: "new\\nterms\\e"', "new terms\ufffd", True),
        ("license: unknown", "unknown", True),
        ("license: {a: 1}", "unknown", True),
        ("license: [unclosed", "unknown", True),
        ("language: en", "unknown", True),
    ],
)
def test_a_card_decides(tmp_path, metadata, name, needs_consent):
    (tmp_path / "README.md").write_text(f"---\n{metadata}\n---\n# Model\n", encoding="utf-8")
    licence = read_licence(ModelRef(str(tmp_path)))
    assert (licence.name, licence.needs_consent) == (name, needs_consent)


def test_a_folder_without_a_card_is_the_users_own_choice(tmp_path):
    ref = ModelRef(str(tmp_path))
    licence = read_licence(ref)
    assert not licence.needs_consent and "own choice" in licence.note
    require_consent("teacher", ref, licence)
    (tmp_path / "README.md").write_text("My notes on this model.", encoding="utf-8")
    assert read_licence(ref) == licence


def test_the_refusal_names_the_model_the_licence_and_the_flag(hub):
    ref = ModelRef("maker/chat")
    with pytest.raises(KBError, match=r"teacher maker/chat is llama3\.2.*--accept-licence"):
        require_consent("teacher", ref, read_licence(ref))


@pytest.mark.parametrize(("model", "name"), [("maker/chat", "llama3.2"), ("maker/bare", "unknown")])
def test_only_the_card_is_fetched_and_only_once(hub, model, name):
    licence = read_licence(ModelRef(model))
    assert (licence.name, licence.needs_consent) == (name, True)
    assert {path.rpartition("/")[2] for path in hub.asked} == {"README.md"}
    hub.asked.clear()
    assert read_licence(ModelRef(model)) == licence
    assert hub.asked == []


def test_the_card_is_that_of_the_weights_on_disk(hub, tmp_path):
    cached = tmp_path / "models--maker--chat"
    (cached / "snapshots" / OLD).mkdir(parents=True)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(OLD)
    assert read_licence(ModelRef("maker/chat")).name == "mit"
    assert (cached / "refs" / "main").read_text() == OLD
    assert read_licence(ModelRef("maker/chat", NEW)).name == "llama3.2"


def test_a_wrong_name_or_no_network_is_no_licence_problem(hub, tmp_path, monkeypatch):
    for name in ["maker/absent", "not a name", str(tmp_path / "absent")]:
        assert read_licence(ModelRef(name)) is None
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_licence(ModelRef("maker/chat")) is None
