import json
import shutil

import pytest
from sentence_transformers import CrossEncoder, SentenceTransformer

from kb_distill import KBError, KnowledgeBase
from kb_distill.models.hub import ModelRef
from kb_distill.pipeline.choice import default_models
from kb_distill.retrieval.encoders import Embedder, Reranker

pytestmark = pytest.mark.model


def test_search_finds_the_handbooks_pages(indexed, corpora):
    lines = (corpora / "handbook.questions.jsonl").read_text(encoding="utf-8").splitlines()
    for question in [q for q in map(json.loads, lines) if q["kind"] == "fact"][:8]:
        hits = indexed.search(question["question"], k=3)
        assert any(h.page <= page <= h.page_end for h in hits for page in question["pages"])


@pytest.mark.parametrize("query", ["flywheel charge", "the of", "?!", '" OR 1=1 --', "渡轮"])
def test_any_query_gives_one_order_whatever_k_is(indexed, query):
    everything = indexed.search(query, k=1000)
    assert len(everything) == indexed.status().chunks
    assert [hit.score for hit in everything] == sorted((h.score for h in everything), reverse=True)
    assert indexed.search(query, k=2) == everything[:2]


def test_an_off_topic_question_is_declined_without_any_model(indexed):
    answer = indexed.ask("Who won the 1966 World Cup?")
    assert (answer.answer, answer.answered_by, answer.escalated) == (None, "none", False)
    assert answer.sources == []


def test_the_student_route_needs_a_student(indexed, tmp_path):
    kb = KnowledgeBase(shutil.copytree(indexed.folder, tmp_path / "kb"))
    kb.ingest(index_only=True, student="owner/no-starter")
    with pytest.raises(KBError, match="--route teacher"):
        kb.ask("What colour is the hull?", route="student")


def test_the_index_follows_added_edited_and_moved_files(tmp_path):
    docs, kb = tmp_path / "docs", KnowledgeBase(tmp_path / "kb")
    docs.mkdir()
    (docs / "a.md").write_text("# Gate\n\nThe gate code is 1234.")
    (docs / "broken.pdf").write_text("not a PDF")
    result = kb.ingest(docs, index_only=True)
    assert result.documents == 1
    assert ["broken.pdf" in failure for failure in result.failures] == [True]
    assert kb.search("gate code")[0].text == "The gate code is 1234."

    (docs / "a.md").write_text("# Gate\n\nThe gate code is 9876.")
    (docs / "b.txt").write_text("Lunch is at noon.")
    kb.ingest([docs], index_only=True)
    assert [h.text for h in kb.search("gate code")] == [
        "The gate code is 9876.",
        "Lunch is at noon.",
    ]

    before = kb.chunks()
    kb.ingest(shutil.move(docs, tmp_path / "elsewhere"), index_only=True)
    assert kb.chunks() == before


def test_another_embedder_replaces_every_vector(indexed, corpora, tmp_path):
    kb = KnowledgeBase(shutil.copytree(indexed.folder, tmp_path / "kb"))
    other = "sentence-transformers/all-MiniLM-L6-v2"
    kb.ingest(corpora / "handbook.pdf", index_only=True, embedder=other)
    assert kb.ingest(corpora / "handbook.pdf", index_only=True).models["embedder"] == other
    assert "ochre" in kb.search("What colour is the hull?")[0].text


def test_the_reranker_may_be_a_copy_in_a_folder_but_no_other_model(indexed, tmp_path):
    kb, models = (
        KnowledgeBase(shutil.copytree(indexed.folder, tmp_path / "kb")),
        default_models("en", 0),
    )
    copy = shutil.copytree(ModelRef(models["reranker"]).folder(), tmp_path / "reranker")
    kb.ingest(index_only=True, reranker=copy)
    with kb.store() as store:
        assert store.state.reranker.name == str(copy.resolve())
    with pytest.raises(KBError, match="not a copy of a default reranker"):
        kb.ingest(index_only=True, reranker=models["embedder"])
    assert kb.search("hull") == indexed.search("hull")


def test_a_pasted_query_finds_what_a_typed_one_does(indexed):
    assert indexed.search("cafe\u0301\xa0fares") == indexed.search("café fares")


@pytest.mark.parametrize(("language", "int8"), [("en", False), ("en", True), ("zh", False)])
def test_the_encoders_agree_with_sentence_transformers(language, int8, monkeypatch):
    if int8:
        monkeypatch.setattr("kb_distill.models.engine.encoder.has_packed_floats", lambda: False)
    models = default_models(language, 0)
    texts = ["The hull is painted ochre.", "渡轮的船身漆成赭色。", "Tickets cost 4 crowns. " * 20]
    texts += ["The ramp is painted red.", "The horn is painted red."]  # of one length
    embedder, reranker = (ModelRef(models[role]) for role in ("embedder", "reranker"))
    plain = SentenceTransformer(str(embedder.folder()), device="cpu")
    plain.max_seq_length = 512
    expected = plain.encode(texts, prompt="query: " * (language == "en"), normalize_embeddings=True)
    assert (Embedder(embedder).queries(texts) * expected).sum(1).min() > 0.995
    plain = CrossEncoder(str(reranker.folder()), device="cpu")
    odds = plain.predict([("What colour is it?", t) for t in texts], activation_fn=lambda x: x)
    scale, offset = (1, 0) if language == "en" else (1.4, 2)
    ours = Reranker(reranker).relevance("What colour is it?", texts)
    assert ours == pytest.approx(scale * odds + offset, abs=0.5)


def test_every_chunk_fits_the_embedder(tmp_path):
    (tmp_path / "dense.md").write_text("# Flags\n\n" + "-a|-b|-c, " * 99 + "the end.")
    kb = KnowledgeBase(tmp_path / "kb")
    kb.ingest(tmp_path / "dense.md", index_only=True)
    assert len(kb.chunks()) > 1
    assert all(map(kb.load().retriever.embedder.fits, kb.chunks()))
