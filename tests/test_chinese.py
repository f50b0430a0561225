import random
import shutil
from contextlib import closing

import pytest

from kb_distill import KnowledgeBase
from kb_distill.core.chunk import Chunk
from kb_distill.core.settings import Settings
from kb_distill.pipeline.choice import choose_models, default_models
from kb_distill.store import Store
from kb_distill.teaching import checks
from kb_distill.teaching.requests import choose_requests
from kb_distill.text.keywords import Keywords, terms
from kb_distill.text.language import language_of
from kb_distill.text.prompting import Prompts, parse_draft

TEXT = (
    "渡轮于1987年开通，每次可载十二辆汽车。船身漆成赭色，以便在雾中辨认。"
    "开始值班时，请运行 sulmctl watch open。"
)
CHUNK = Chunk(TEXT, "渡轮")


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (TEXT, "zh"),
        ("用 apt-get install 安装", "zh"),
        ("Beijing (北京) is a large old city.", "en"),
    ],
)
def test_language(text, language):
    assert language_of(text) == language


def test_keywords_match_inside_a_clause():
    keywords = Keywords([TEXT, "码头在河的北岸，冬季关闭。", "Running the ferries"])
    best = [keywords.scores(query).argmax() for query in ("船身什么颜色", "码头何时关闭", "ferry")]
    assert best == [0, 1, 2]
    assert terms("用apt安装") == ["用", "apt", "安", "装", "安装"]


def test_the_teacher_is_asked_in_chinese():
    requests = choose_requests(CHUNK, 100, random.Random(0))
    assert {"fact", "howto", "why"} <= {request.kind for request in requests}
    prompts, first = Prompts(), requests[0]
    for messages in (
        prompts.ask("渡轮", first.excerpt, first.kind, first.word, first.language),
        prompts.answer(CHUNK, "什么颜色？"),
        prompts.student(CHUNK, "什么颜色？"),
    ):
        assert language_of(messages[0].content) == language_of(messages[-1].content) == "zh"
    assert parse_draft("Question: 船是什么颜色？\nAnswer: 赭色") == ("船是什么颜色？", "赭色")


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("渡轮是哪一年开通的？", "1987年", None),
        ("渡轮可以载汽车吗？", "是", None),
        ("When did the ferry open?", "1987年", checks.FOREIGN),
        ("摘录里的船是什么颜色？", "赭色", checks.DEPENDENT),
        ("渡轮有多少个码头？", "赭色", checks.MISFIT),
        ("船身是什么颜色？", "深蓝色", checks.UNGROUNDED),
    ],
)
def test_chinese_drafts_are_checked(question, answer, reason):
    assert checks.check_draft(question, answer, CHUNK) == reason


@pytest.mark.model
def test_a_chinese_book_gets_multilingual_models(tmp_path):
    kb = KnowledgeBase(tmp_path / "kb")
    (tmp_path / "渡轮 手册.TXT").write_bytes(TEXT.encode("gb18030"))
    (tmp_path / "README.md").write_text("The skerrins are made of larch.")
    models = kb.ingest([tmp_path / "渡轮 手册.TXT", tmp_path / "README.md"], index_only=True).models
    assert not set(models.values()) & set(default_models("en", 0).values())
    assert kb.search("怎么开始值班？")[0].text == TEXT
    assert "larch" in kb.search("What are the skerrins made of?")[0].text


def test_the_models_change_only_with_the_bulk_of_the_text(indexed, tmp_path):
    kb = KnowledgeBase(shutil.copytree(indexed.folder, tmp_path / "kb"))
    before = kb.status().models
    (tmp_path / "README.zh.md").write_text(TEXT, encoding="utf-8")
    assert kb.ingest(tmp_path / "README.zh.md", index_only=True).models == before
    with closing(Store(kb.folder)) as store:
        assert store.state.language == "en"
        chosen = choose_models(store, Settings(index_only=True), "de")
        assert {role: ref.name for role, ref in chosen.items()} == default_models("de", 0)
