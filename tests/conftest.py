import shutil
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import settings
from installation import SMALL, installed, interrupted, rerun, wheel  # noqa: F401 (fixtures)

from kb_distill import KnowledgeBase
from kb_distill.models.hub import ModelRef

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
def distilled(installed, rerun, tmp_path_factory):  # noqa: F811
    """The handbook with a student, all from the smallest model. Tests that write take a copy."""
    copy = tmp_path_factory.mktemp("distilled") / "kb"
    return KnowledgeBase(shutil.copytree(installed.folder / "kb", copy))
