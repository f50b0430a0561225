"""The figures that `quality.py` reports, from kb-distill's JSON and the gold questions."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

from pypdf import PdfReader
from sklearn.metrics import roc_auc_score

from kb_distill.text.squad import RIGHT, best_f1

Records = list[dict[str, Any]]


def kept(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        path.write_text(json.dumps(make()), encoding="utf-8")
    return json.loads(path.read_text(encoding="utf-8"))


def percent(values: Iterable[float]) -> float | None:
    values = list(values)
    return round(100 * fmean(values), 1) if values else None


def search_figures(questions: Records, results: Records) -> dict[str, Any]:
    """A hit is right if it covers a gold page or, without pages, is in the gold document."""
    ranks = [
        [_covers(question, hit["doc"], hit["page"], hit["page_end"]) for hit in result["hits"]]
        for question, result in zip(questions, results, strict=True)
    ]
    return {f"top_{k}": percent(any(right[:k]) for right in ranks) for k in (1, 3)}


def answer_figures(questions: Records, answers: Records) -> dict[str, Any]:
    both = list(zip(questions, answers, strict=True))
    answerable = [answer for question, answer in both if question["answers"]]
    scores = [best_f1(a["answer"], q["answers"]) for q, a in both if q["answers"]]
    given = [(best_f1(a["answer"], q["answers"]) >= RIGHT, a) for q, a in both if a["answer"]]
    return {
        "answerable": len(scores),
        "f1": percent(scores),
        "f1_95": half_interval(scores),
        "unaided_right": percent(right for right, a in given if not a["escalated"]),
        "auroc": _auroc(given),
        "student_share": percent(not answer["escalated"] for answer in answerable),
        "answerable_declined": percent(answer["answer"] is None for answer in answerable),
        "unanswerable_declined": percent(a["answer"] is None for q, a in both if not q["answers"]),
        "median_seconds": round(median(answer["seconds"] for answer in answers), 2),
    }


def change(questions: Records, before: Records, after: Records) -> dict[str, float]:
    """In F1, question by question, with half the width of its 95% interval."""
    gains = [
        best_f1(new["answer"], q["answers"]) - best_f1(old["answer"], q["answers"])
        for q, old, new in zip(questions, before, after, strict=True)
        if q["answers"]
    ]
    return {"f1": round(100 * fmean(gains), 1), "f1_95": half_interval(gains)}


def citation_figures(questions: Records, answers: Records, corpus: Path) -> dict[str, Any]:
    cited = [
        (q, a, a["sources"][0]) for q, a in zip(questions, answers, strict=True) if a["sources"]
    ]
    return {
        "quotes_verbatim": percent(_is_verbatim(source, corpus) for _, _, source in cited),
        "right_answers_cited_right": percent(
            _covers(question, source["doc"], source["page"], source["page"])
            for question, answer, source in cited
            if best_f1(answer["answer"], question["answers"]) >= RIGHT
        ),
    }


def half_interval(scores: list[float]) -> float:
    return round(196 * stdev(scores) / len(scores) ** 0.5, 1)


def _auroc(given: list[tuple[bool, dict[str, Any]]]) -> float | None:
    """How well confidence tells right answers from wrong ones."""
    rights, confidences = [right for right, _ in given], [a["confidence"] for _, a in given]
    return round(roc_auc_score(rights, confidences), 3) if len(set(rights)) == 2 else None


def _covers(question: dict[str, Any], doc: str, first: int | None, last: int | None) -> bool:
    if first is None or last is None or not question.get("pages"):
        return doc.endswith(question["doc"])
    return any(first <= page <= last for page in question["pages"])


def _is_verbatim(source: dict[str, Any], corpus: Path) -> bool:
    """Against the file, not the chunks: exactly for text, and on the cited page for a PDF."""
    path = next(corpus.rglob(source["doc"])) if corpus.is_dir() else corpus
    if source["page"] is None:
        return source["quote"] in path.read_text(encoding="utf-8")
    return _unwrapped(source["quote"]) in _page_text(path, source["page"])


@cache
def _page_text(path: Path, page: int) -> str:
    """By another library than the product's, so that the two cannot share a mistake."""
    return _unwrapped(PdfReader(path).pages[page - 1].extract_text())


def _unwrapped(text: str) -> str:
    """Without what depends on where lines break: spaces and hyphens."""
    return re.sub(r"[\s\-]", "", unicodedata.normalize("NFKC", text))
