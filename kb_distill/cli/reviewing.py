"""The command by which people correct the pairs."""

import sys
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kb_distill.cli.common import command, show
from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.store import Store, people
from kb_distill.text.question_file import read_questions
from kb_distill.text.wording import places

if TYPE_CHECKING:
    from kb_distill.review import Item

_NEXT = "`kb-distill ingest` trains a student that obeys this."


@command
@click.option("--accept", type=int, multiple=True, metavar="ID", help="Keep a pair, or restore it.")
@click.option("--reject", type=int, multiple=True, metavar="ID", help="Stop using a pair.")
@click.option("--edit", type=int, metavar="ID", help="Give a pair a new --question or --answer.")
@click.option("--question", help="For --edit.")
@click.option("--answer", help="For --edit.")
@click.option(
    "--import",
    "file",
    type=click.Path(path_type=Path),
    help='Add your own pairs: CSV or JSON, each with a "question" and an "answer".',
)
@click.option("--detached", is_flag=True, help="List people's pairs that no chunk bears out now.")
@click.option("--limit", type=click.IntRange(1), help="Show only this many.")
def review(
    kb: KnowledgeBase,
    as_json: bool,
    accept: tuple[int, ...],
    reject: tuple[int, ...],
    edit: int | None,
    question: str | None,
    answer: str | None,
    file: Path | None,
    detached: bool,
    limit: int | None,
) -> None:
    """Accept, edit or reject pairs, the most doubtful first, or import your own.

    With no option it asks about one pair after another; with --json it only lists them. The next
    ingest obeys.
    """
    from kb_distill.review import queue

    if (edit is None) != (question is None and answer is None):
        raise click.UsageError("--edit ID goes with --question, --answer or both.")
    if both := {*accept} & {*reject}:
        raise click.UsageError(f"Pair {min(both)} cannot be both accepted and rejected.")
    judged = accept or reject or edit is not None
    if file and judged:
        raise click.UsageError("Give --import on its own.")
    with kb.store() as store:
        if file:
            _import(kb, store, file, as_json)
        elif judged:
            done = _apply(store, accept, reject, edit, question, answer)
            lines = [f"{verb.capitalize()} {id}." for verb in done for id in done[verb]]
            if edit is not None:
                lines[-1] = f"Edited {edit}, which is now pair {done['edited'][0]}."
            show(as_json, done, "\n".join([*lines, _NEXT]))
        elif detached:
            for pair in people.detached(store)[:limit]:
                show(as_json, asdict(pair), f"{pair.doc}\nQ: {pair.question}\nA: {pair.answer}\n")
        elif as_json:
            for item in queue(store, limit):
                show(as_json, asdict(item), "")
        else:
            _converse(store, queue(store, limit))


def _apply(
    store: Store,
    accept: tuple[int, ...],
    reject: tuple[int, ...],
    edit: int | None,
    question: str | None,
    answer: str | None,
) -> dict[str, Any]:
    """All of it, or after a mistake none."""
    from kb_distill import review

    edited = []
    with store.transaction():
        for id in accept:
            review.accept(store, id)
        for id in reject:
            review.reject(store, id)
        if edit is not None:
            old = review.find(store, edit)
            question = old.question if question is None else question
            edited = [review.edit(store, edit, question, old.answer if answer is None else answer)]
    return {"accepted": list(accept), "rejected": list(reject), "edited": edited}


def _import(kb: KnowledgeBase, store: Store, file: Path, as_json: bool) -> None:
    from kb_distill.review import attach_all

    questions = read_questions(file, answers=True)
    result = attach_all(store, kb.load().retriever, questions)
    lines = [f"Imported {len(result.ids)} of {len(questions)} pairs."]
    if result.no_longer_held_out:
        lines.append(f"They take {result.no_longer_held_out} held-out chunks into training.")
    show(as_json, asdict(result), "\n".join([*lines, _NEXT] if result.ids else lines))
    if result.unsupported:
        left = (f"{file}, line {one['line']}: {one['reason']}" for one in result.unsupported)
        raise KBError("\n".join(["Some pairs were left out:", *left]))


def _converse(store: Store, items: list[Item]) -> None:
    """Each verdict is stored at once, so stopping loses nothing."""
    if not items:
        say("No pair is waiting for review.")
        return
    judged = 0
    try:
        for number, item in enumerate(items, 1):
            show(False, {}, f"\n{number} of {len(items)}: {_shown(item)}\n")
            judged += _settle(store, item)
    except EOFError:
        pass
    say(f"\nReviewed {judged} of {len(items)}." + (f" {_NEXT}" if judged else ""))


def _settle(store: Store, item: Item) -> bool:
    """Whether it got a verdict. Raises EOFError when the user leaves."""
    from kb_distill import review

    while True:
        choice = _ask("[a]ccept, [e]dit, [r]eject, [s]kip or [q]uit? ").lower()
        try:
            match choice:
                case "a" | "accept":
                    review.accept(store, item.id)
                case "r" | "reject":
                    review.reject(store, item.id)
                case "e" | "edit":
                    question = _ask("Question (Enter keeps it): ") or item.question
                    answer = _ask("Answer (Enter keeps it): ") or item.answer
                    review.edit(store, item.id, question, answer)
                case "s" | "skip":
                    return False
                case "q" | "quit":
                    raise EOFError
                case _:
                    continue
            return True
        except KBError as error:
            say(f"Error: {error}")


def _ask(prompt: str) -> str:
    click.echo(prompt, nl=False, err=True)
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.strip()


def _shown(item: Item) -> str:
    doubt = "" if item.doubt is None else f", doubt {item.doubt:.2f}"
    place = places([item])
    passage = "\n".join(textwrap.fill(line, 96) for line in item.passage.split("\n"))
    return (
        f"pair {item.id} ({item.split}{doubt})\n{place}\n{textwrap.indent(passage, '  ')}\n\n"
        f"Q: {item.question}\nA: {item.answer}"
    )
