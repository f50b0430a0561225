"""The model card that goes with an exported student."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from huggingface_hub import ModelCardData

from kb_distill.export.student import Student
from kb_distill.models.hub import ModelRef
from kb_distill.store.state import as_teachers
from kb_distill.text.prompting import NO_ANSWER

_CARD = """\
---
{metadata}
---

# A reader distilled by kb-distill

A small model, trained to answer a question from a passage of the documents listed below.

- **It needs passages.** It was taught to read these documents, not to recite them. Find the passage
  first and put it in the prompt. Without one, it makes answers up.
- **Anyone who holds this model can extract what it learned.** Share it only with those who may read
  the documents.
- It comes without kb-distill's search, confidence threshold, fallback to the teacher and quotes.

## Prompt

Send one user message with one passage, and decode greedily:

{request}

A reply that starts with `{decline}` means that the passage does not answer. The chat template adds
this system prompt unless you send another:

{system}

{usage}

## Models and licences

{models}

The documents' own terms may apply too.

## Scores

{scores}

## Sources

{sources}
"""
_ROUTES = {
    "student": "This student",
    "starter": "The same before these documents",
    "base": "The same before distillation",
    "teacher": "Teacher",
}


def write_card(folder: Path, student: Student, sources: Sequence[str], usage: str) -> None:
    """`usage` is Markdown on how to run this form of the model."""
    models = [
        f"{role}: {_public_name(ref)}, licence: {student.licences.get(role, 'not recorded')}"
        for role, ref in ({"student": student.base} | as_teachers(student.teachers)).items()
    ]
    if licence := student.licences.get("starter"):
        models.append(f"starter: kb-distill's adapter from public questions, licence: {licence}")
    metadata = ModelCardData(
        base_model=None if _is_local(student.base) else student.base.name,
        pipeline_tag="text-generation",
        tags=["kb-distill"],
    )
    text = _CARD.format(
        metadata=metadata.to_yaml(),
        request=_block(student.request),
        decline=NO_ANSWER[0],
        system=_block(student.system),
        usage=usage,
        models=_block("\n".join(models)),
        scores=_scores(student),
        sources=_block("\n".join(map(_last_part, sources))),
    )
    (folder / "README.md").write_text(text, encoding="utf-8", errors="replace")


def _scores(student: Student) -> str:
    card = student.scorecard
    if not card:
        return "This version was not scored."
    rows = [f"| {label} | {card[role]} |" for role, label in _ROUTES.items() if role in card]
    return "\n".join(
        [
            f"Token F1 on {card['questions']} held-out pairs, measured inside kb-distill with its "
            "search. The pairs are\nmodel-labelled by the teacher, so this shows agreement with "
            "the teacher, and favours it.\n",
            "| Model | F1 |\n| --- | --- |",
            *rows,
        ]
    )


def _is_local(ref: ModelRef) -> bool:
    return bool(PureWindowsPath(ref.name).root)


def _public_name(ref: ModelRef) -> str:
    return f"{_last_part(ref.name)} (a local model)" if _is_local(ref) else ref.key


def _last_part(path: str) -> str:
    """Folders tell of the machine and its user. Windows' rules split at either kind of slash."""
    return PureWindowsPath(path).name


def _block(text: str) -> str:
    """Fenced by more backticks than it holds in a row, so that it cannot become markup."""
    fence = "`" * (1 + max(map(len, ["``", *re.findall("`+", text)])))
    return f"{fence}text\n{text}\n{fence}"
