import shutil
from importlib.resources import files
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from kb_distill import KnowledgeBase
from kb_distill.models.hub import ModelRef

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def small_model():
    """The folder of the smallest real chat model."""
    return ModelRef(SMALL).folder()


@pytest.fixture(scope="session")
def tokenizer(small_model):
    from kb_distill.models.chat import ChatTokenizer

    return ChatTokenizer(small_model)


@pytest.fixture(scope="session")
def corpora():
    return Path(str(files("kb_distill.corpora")))


@pytest.fixture(scope="session")
def indexed(tmp_path_factory, corpora):
    """The handbook, indexed but not labelled. Tests that write to it take a copy."""
    kb = KnowledgeBase(tmp_path_factory.mktemp("indexed"))
    kb.ingest(corpora / "handbook.pdf", index_only=True)
    return kb


@pytest.fixture(scope="session")
def distilled(request, tmp_path_factory, corpora):
    """The handbook with a student, all from the smallest model. Tests that write take a copy.

    It is built in pytest's cache, where a later session's ingest finds nothing left to do.
    """
    kept = request.config.cache.mkdir("distilled")
    with FileLock(kept / "lock"):
        options = {"teacher": SMALL, "student": SMALL, "budget": "all", "epochs": 2}
        KnowledgeBase(kept / "kb").ingest(corpora / "handbook.pdf", **options)
        return KnowledgeBase(shutil.copytree(kept / "kb", tmp_path_factory.mktemp("own") / "kb"))
