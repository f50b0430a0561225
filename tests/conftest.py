import os
import shutil
from importlib.resources import files
from pathlib import Path

import pytest
from fault_server import fake  # noqa: F401 (a fixture)
from filelock import FileLock
from hypothesis import settings
from installation import SMALL, installed, interrupted, rerun, wheel  # noqa: F401 (fixtures)

from kb_distill import KnowledgeBase
from kb_distill.models.hub import ModelRef

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Workers inherit this. Threads that outnumber the cores stall each other."""
    if workers := config.getoption("numprocesses"):
        os.environ["OMP_NUM_THREADS"] = str(max(os.cpu_count() // workers, 1))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two halves of about equal time.

    One distils first, and also runs the cluster and what evens the halves out. The other needs the
    distilled student only last.
    """
    items.sort(key=lambda item: item.path.name == "test_faults.py")
    for item in items:
        if {"small_model", "indexed", "distilled", "wheel"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.model)
        distils = {"wheel", "distilled", "cluster"} & {*item.fixturenames}
        evens_out = item.path.name in ("test_generation.py", "test_public.py", "test_training.py")
        first = evens_out or (distils and item.path.name != "test_faults.py")
        item.add_marker(pytest.mark.xdist_group("distilling" if first else "rest"))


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
def distilled(request, tmp_path_factory):
    """The handbook with a student, all from the smallest model. Tests that write take a copy."""
    own = tmp_path_factory.getbasetemp()
    kb = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "distilled"
    with FileLock(kb.with_suffix(".lock")):
        if not kb.exists():
            request.getfixturevalue("rerun")
            shutil.copytree(request.getfixturevalue("installed").folder / "kb", kb)
    return KnowledgeBase(shutil.copytree(kb, tmp_path_factory.mktemp("own") / "kb"))
