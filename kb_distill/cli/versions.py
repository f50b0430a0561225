"""The commands that choose which student answers, and when."""

from dataclasses import asdict
from pathlib import Path

import click

from kb_distill.cli import display
from kb_distill.cli.building import max_error_option
from kb_distill.cli.common import command, show
from kb_distill.core.progress import say
from kb_distill.knowledge_base import KnowledgeBase


@command
def versions(kb: KnowledgeBase, as_json: bool) -> None:
    """List the trained students. A star marks the active one."""
    found = kb.versions()
    for version in found:
        show(as_json, asdict(version), display.show_version(version))
    if not found:
        say("No student has been trained yet.")


@command
@click.argument("version")
def promote(kb: KnowledgeBase, as_json: bool, version: str) -> None:
    """Make a version, such as v2, the active one."""
    _announce(kb, as_json, kb.promote(version))


@command
def rollback(kb: KnowledgeBase, as_json: bool) -> None:
    """Return to the version that was active before."""
    _announce(kb, as_json, kb.rollback())


@command
@click.argument("questions", required=False, type=click.Path(path_type=Path))
@max_error_option
def calibrate(
    kb: KnowledgeBase, as_json: bool, questions: Path | None, max_error: float | None
) -> None:
    """Set the student's threshold on your own questions, or again on the held-out pairs.

    QUESTIONS is CSV or JSON, each with a "question" and a list of "answers". The result is a new
    version of the same student. They are kept, and calibrate later students too.
    """
    status = kb.calibrate(questions, max_error)
    show(as_json, asdict(status), display.show_status(status))


def _announce(kb: KnowledgeBase, as_json: bool, name: str) -> None:
    show(as_json, {"active_version": name}, f"{name} is active.")
    status = kb.status()
    if status.threshold is None and status.calibration:
        say(f"It answers no fact unaided: {status.calibration['reason']}.")
    if status.outdated:
        say("It learnt from text or pairs that have since been changed or removed.")
