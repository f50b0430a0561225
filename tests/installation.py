"""The wheel, installed and used as a user would. Its knowledge base is the one that tests share."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from kb_distill import KBError, KnowledgeBase

ROOT = Path(__file__).parents[1]
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INGEST = ["ingest", "site/kb_distill/corpora/handbook.pdf", "--budget", "all", "--epochs", "2"]


class Installation:
    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {"PYTHONPATH": str(folder / "site"), "KB_DISTILL_KB": "kb"}

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "kb_distill", *arguments, "--json"]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **options)

    def run(self, *arguments):
        process = self.start(*arguments, stdout=subprocess.PIPE)
        stdout, _ = process.communicate()
        assert process.returncode == 0
        return [json.loads(line) for line in stdout.splitlines()]


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", wheel]
    subprocess.run(pip, check=True)
    return Installation(folder)


@pytest.fixture(scope="session")
def interrupted(installed):
    """The pairs that an ingest had stored when it was stopped."""
    kb = KnowledgeBase(installed.folder / "kb")
    # A test run started in the background ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = installed.start(*INGEST, "--teacher", SMALL, "--student", SMALL)
    signal.signal(signal.SIGINT, inherited)
    pairs = []
    while not pairs:
        assert process.poll() is None
        time.sleep(0.5)
        with suppress(KBError):
            pairs = kb.pairs()
    process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
    assert process.wait() == (130 if os.name == "posix" else 1)
    assert kb.status().labelled_chunks < kb.status().chunks
    return installed.run("pairs")


@pytest.fixture(scope="session")
def rerun(installed, interrupted):
    """The rerun, which names no model and has no network."""
    installed.env["HF_HUB_OFFLINE"] = "1"
    return installed.run(*INGEST)[0]
