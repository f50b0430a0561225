import json
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from html.parser import HTMLParser
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scripted import version

from kb_distill import KnowledgeBase
from kb_distill.cli import main
from kb_distill.core.chunk import Chunk
from kb_distill.evaluation.records import Attempt, Record
from kb_distill.evaluation.scoring import score
from kb_distill.models.hub import ModelRef
from kb_distill.report import charts, render
from kb_distill.report.coverage import strips
from kb_distill.store import Labelling, NewPair
from kb_distill.store.evaluations import load_evaluation, save_evaluation, state_of
from kb_distill.store.versions import new_draft, publish

MARKUP = '"><script src=x>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def kb(tmp_path):
    """Five chunks and a version, without models. Every text that a user chooses holds markup."""
    kb = KnowledgeBase(tmp_path / "kb")
    with kb.store(create=True) as store:
        store.update(labeller="teacher")
        store.put_document(f"/{MARKUP}", "", [Chunk(f"Text {n}", MARKUP) for n in range(5)])
        for chunk, count in {1: 2, 2: 1, 4: 0}.items():
            labelling = Labelling(chunk, "", "train", {"answers disagree": 4}, "")
            store.put_labelling(labelling, [NewPair("fact", "Which?", "Text")] * count)
        training = {"examples": 3, "epochs": 1, "alpha": 0.7, "temperature": 1, "losses": [2, 1]}
        card = {"questions": 9, "base": 11.1, "student": 62.5, "teacher": 90.0}
        model, draft = ModelRef(MARKUP), new_draft(kb.folder)
        draft.mkdir()
        record = version(student=model, teacher=model, training=training, scorecard=card)
        publish(store, draft, record, active=True)
    return kb


@pytest.fixture
def evaluated(kb):
    def record(question, f1, confidence):
        attempt = Attempt(MARKUP, f1, False, confidence, "student", False, 0.5)
        attempts = {"student": attempt, "auto": attempt}
        return Record(question, [MARKUP], MARKUP, MARKUP, MARKUP, True, True, attempts, "answer")

    records = [record("Unsure?", 0, 0.2), record("Fine?", 1, 0.7), record("Sure?\ud800", 0, 0.9)]
    evaluation = score(records, ["student", "auto"])
    for figures in evaluation["routes"].values():
        figures["memory_gb"] = 1.0
    with kb.store() as store:
        facts = {"version": "v1", "created": "", "source": "questions", "state": state_of(store)}
    facts |= {"findings": [MARKUP], "records": list(map(asdict, records))}
    save_evaluation(kb.folder, evaluation | facts)
    return kb


def page_of(kb):
    with kb.store() as store:
        return render(store, "v1")


def run(kb, *arguments):
    arguments = ["report", "--kb", str(kb.folder), *map(str, arguments)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_the_page_stands_alone_and_text_stays_text(evaluated):
    html = page_of(evaluated)
    page = Page(html)
    assert "script" not in page.tags and not page.attributes & {"src", "href"}
    assert not re.search(r"https?:|url\(|@import", html)
    assert MARKUP in page.text
    for part in ("Error against student share", "Reliability", "Training", "Answers disagree"):
        assert part in page.text
    assert "33.3" in page.text and "has not been evaluated" not in page.text


@pytest.mark.parametrize("soft", [0, 3])
def test_training_without_soft_targets_is_pointed_out(soft):
    training = {"examples": 3, "epochs": 1, "alpha": 0.7, "temperature": 1, "losses": [2, 1]}
    chart = charts.loss_chart("Training", training | {"soft_examples": soft})
    assert ("text alone" in repr(chart)) == (not soft)


def test_the_surest_wrong_answer_comes_first(evaluated):
    assert re.findall(r"(?:Unsure|Fine|Sure)\?", page_of(evaluated)) == ["Sure?", "Unsure?"]


def test_without_an_evaluation_it_shows_the_scorecard_and_says_to_run_eval(kb):
    result = run(kb, "--json")
    text = Page(Path(json.loads(result.stdout)["path"]).read_text(encoding="utf-8")).text
    assert "62.5" in text and "kb-distill eval --version v1" in text and "no threshold" in text


def test_scores_on_the_users_questions_are_kept_but_marked_when_the_book_changes(evaluated):
    assert "have changed" not in page_of(evaluated)
    with evaluated.store() as store:
        store.put_document("/new.md", "", [Chunk("More", None)])
        store.put_labelling(Labelling(6, "", "test", {}, ""), [NewPair("fact", "What?", "More")])
    out = evaluated.folder.parent / "page.html"
    assert run(evaluated, "--out", out).exit_code == 0
    html = out.read_text(encoding="utf-8")
    assert "have changed" in html and "3 of your questions" in html


def test_coverage_follows_the_book(kb):
    with kb.store() as store:
        (strip,) = strips(store)
    runs = [(run.start, run.length, run.state) for run in strip.runs]
    assert runs == [(0, 2, "train"), (2, 1, "unlabelled"), (3, 1, "barren"), (4, 1, "unlabelled")]
    assert strip.pairs == 3


@given(st.lists(st.floats(0, 1e4), min_size=1, max_size=30))
def test_a_loss_curve_stays_inside_its_axes(losses):
    training = {"examples": 1, "epochs": 1, "alpha": 1, "temperature": 1, "losses": losses}
    chart = charts.loss_chart("", training)
    for x, y in (point.split(",") for _, line in chart.lines for point in line.split()):
        assert charts.LEFT <= float(x) <= charts.RIGHT and charts.TOP <= float(y) <= charts.BOTTOM
    assert 3 <= len(chart.y_ticks) <= 6


def test_mistakes_are_named(evaluated, tmp_path):
    assert "There is no folder" in run(evaluated, "--out", tmp_path / "no" / "page.html").stderr
    (evaluated.folder / "evaluations" / "v1.json").write_text("{")
    assert "kb-distill eval" in run(evaluated).stderr


def test_the_page_and_the_review_queue_need_no_torch(evaluated):
    code = (
        "import sys; from kb_distill import KnowledgeBase, report, review\n"
        "with KnowledgeBase(sys.argv[1]).store() as s: report.render(s, 'v1'), review.queue(s)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, evaluated.folder], check=True)


def test_report_runs_eval_first_and_only_once(distilled, tmp_path, monkeypatch):
    from kb_distill.evaluation import evaluating

    kb, calls = KnowledgeBase(shutil.copytree(distilled.folder, tmp_path / "kb")), []
    evaluate = evaluating.evaluate

    def briefly(*arguments, **options):
        calls.append(options["version"])
        return evaluate(*arguments, **options, routes=["student"], sample=1, checks=0)

    monkeypatch.setattr(evaluating, "evaluate", briefly)
    (path,) = {json.loads(run(kb, "--json").stdout)["path"] for _ in range(2)}
    assert calls == [kb.status().active_version] and load_evaluation(kb.folder, calls[0])
    assert "held out of training" in Path(path).read_text(encoding="utf-8")
