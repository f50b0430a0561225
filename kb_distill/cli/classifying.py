"""The commands that distil a classifier, and use it."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from kb_distill.cli.common import main, show, standalone
from kb_distill.core.results import Figure
from kb_distill.core.settings import MASK_LEVELS, ClassifierRoute, Settings

if TYPE_CHECKING:
    from kb_distill.classifying.classifier import Record

_PATH = click.Path(path_type=Path)


@main.group()
def classify() -> None:
    """Distil a classifier from a list of labels and unlabelled texts, and use it."""


@classify.command()
@click.argument("texts", type=_PATH)
@click.option("--labels", type=_PATH, required=True, help='One a line, or "label: description".')
@click.option("--examples", type=_PATH, help="CSV or JSON Lines, with text and label.")
@click.option("--out", type=_PATH, required=True, help="The classifier's folder.")
@click.option("--budget", default=Settings.budget, help="Time for the run: 45m, 2h or all.")
@click.option("--teacher", metavar="MODEL", help="Gives soft labels.  [default: as for ingest]")
@click.option("--teacher-url", help="An OpenAI-compatible server that has the teacher.")
@click.option(
    "--student", metavar="MODEL", help="Of sentence-transformers.  [default: by language]"
)
@click.option("--accept-licence", is_flag=True, help="Use a model whose licence sets terms.")
@click.option(
    "--mask", type=click.Choice(MASK_LEVELS), default="data", help="Personal data to replace."
)
@standalone
def train(as_json: bool, texts: Path, labels: Path, out: Path, **options: Any) -> None:
    """Distil a classifier. TEXTS has one a line, or is CSV or JSON Lines with text.

    Work is stored as it is done, and the same command continues it.
    """
    from kb_distill.classifying.classifier import Classifier

    record = Classifier.train(texts, labels, out, **options).record
    card = asdict(record.scorecard) if record.scorecard else {}
    show(as_json, {"out": str(out), "threshold": record.threshold, **card}, _scorecard(record, out))


@classify.command()
@click.argument("folder", type=_PATH)
@click.argument("text", required=False)
@click.option("--file", type=_PATH, help="Texts: one a line, CSV or JSON Lines.")
@click.option(
    "--route", type=click.Choice(get_args(ClassifierRoute)), default="auto", help="Who answers."
)
@click.option(
    "--threshold", type=click.FloatRange(0, 1), help="Ask the teacher below this confidence."
)
@standalone
def predict(
    as_json: bool, folder: Path, text: str | None, file: Path | None, **options: Any
) -> None:
    """Give each text its label, or none if no label fits."""
    from kb_distill.classifying.inputs import read_texts, tidy

    if (text is None) == (file is None):
        raise click.UsageError("Give either one text, in quotes, or --file.")
    texts = read_texts(file) if file else [text or ""]
    from kb_distill.classifying.classifier import Classifier

    for one in Classifier(folder).predict_all(texts, **options):
        line = f"{one.label or '(none)'}\t{one.confidence:.0%}\t{one.answered_by}\t{tidy(one.text)}"
        show(as_json, asdict(one), line)


def _scorecard(record: Record, out: Path) -> str:
    card, plain = record.scorecard, "logistic regression" if record.examples else "the nearest name"
    assert card
    if card.student is None or card.baseline is None:
        lines = ["It could not be scored. Give more texts, a larger --budget or --examples."]
    elif card.against == "examples":
        lines = [
            f"Of {card.student['of']} examples that were held back, the student got "
            f"{_percent(card.student)} right, and {plain} {_percent(card.baseline)}.",
            "Distillation did not help, so the baseline is kept." * (card.kept == "baseline"),
            f"The {card.kept} has since learnt those examples too.",
        ]
    else:
        lines = [
            "Its accuracy is not known: that takes --examples, two or more for a label.",
            f"This is only agreement with the teacher, which errs too: on {card.student['of']} "
            f"texts, the student {_percent(card.student)}, and {plain} {_percent(card.baseline)}.",
        ]
    lines += [
        f"The teacher labelled {card.taught:,} of {card.texts:,} texts. "
        f"It is asked when the student is under {record.threshold:.0%} sure.",
        "\nMost confused; a description or examples would help to tell them apart:"
        * bool(card.confused),
        *(f"  {share:4.1f}% of texts: {one} or {other}" for one, other, share in card.confused),
        f"\nTry: kb-distill classify predict {shlex.quote(str(out))} --file TEXTS",
    ]
    return "\n".join(filter(None, lines))


def _percent(figure: Figure) -> str:
    return "{:.0f}% ({:.0f} to {:.0f})".format(figure["value"], *figure["interval"])
