"""An OpenAI-compatible server on loopback that can be told to misbehave."""

import json
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
import pytest

KEY = "key-of-the-test-0123456789"
AZURE = 400, {"error": {"code": "content_filter", "param": "prompt", "message": "Filtered."}}


def reply(text, tokens=(), finish="stop", read=5, **message):
    entries = [{"token": "?", "bytes": list(data), "logprob": p} for data, p in tokens]
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    choice["logprobs"] = {"content": entries} if entries else None
    return 200, {"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": 1}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        step = self.server.script.pop(0) if self.server.script else self.server.usual(body)
        if self.headers["Authorization"] != f"Bearer {KEY}":
            step = 401, {"error": {"message": "Wrong key."}}
        if step == "stall":
            self.rfile.read(1)  # until the client hangs up
            return
        if isinstance(step, list):  # of a stream's pieces
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for piece in step:
                choice = {"delta": {"content": piece}, "finish_reason": None if piece else "stop"}
                event = piece if isinstance(piece, dict) else {"choices": [choice]}
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
            return
        status, payload = reply("cut off") if step == "cut" else step
        data = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(data[:9] if step == "cut" else data)

    def log_message(self, *_):
        pass


@pytest.fixture
def fake(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    # Loading certificates would be most of each test's time, and this server has no TLS.
    client = partial(openai.DefaultHttpxClient, verify=False)
    monkeypatch.setattr(openai, "DefaultHttpxClient", client)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.requests, server.usual = [], [], lambda body: reply("yes")
        server.retry_after, server.waits = None, []
        monkeypatch.setattr(time, "sleep", server.waits.append)
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
