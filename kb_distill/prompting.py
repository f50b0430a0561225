"""Builds every conversation that a model is shown, from the files in `prompts/`."""

import hashlib
import json
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from kb_distill.documents.chunk import Chunk
from kb_distill.errors import KBError

# The reply for a passage that does not answer. Only its first token is ever scored or trained.
NO_ANSWER = "[not in the passage]"

TEACHER_FILES = (
    "ask_system.jinja",
    "ask_user.jinja",
    "ask_examples.json",
    "answer_system.jinja",
    "answer_user.jinja",
    "answer_examples.json",
)
STUDENT_FILES = ("student_system.jinja", "answer_user.jinja")


@dataclass(frozen=True)
class Message:
    role: str
    content: str


def draft_text(question: str, answer: str = "") -> str:
    """The teacher's reply to `Prompts.ask`; without an answer, the start of that reply."""
    return f"Question: {question}\nAnswer: {answer}" if answer else f"Question: {question}"


def parse_draft(text: str) -> tuple[str, str] | None:
    """The question and the answer in a reply, if it has the form of `draft_text`."""
    match = re.fullmatch(r"Question: *(\S.*\?)\s*Answer: *(\S.*)", text.strip())
    return (match[1], match[2]) if match else None


class Prompts:
    """The shipped prompts, each replaced by any file of its name in `overrides`."""

    def __init__(self, overrides: Path | None = None) -> None:
        self.texts: dict[str, str] = {}
        self._templates = {}
        self._examples: dict[str, list[dict[str, Any]]] = {}
        # Sandboxed, since a knowledge base and its prompts may come from someone else.
        environment = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
        for name in {*TEACHER_FILES, *STUDENT_FILES}:
            own = overrides / name if overrides else None
            source = own if own and own.exists() else files("kb_distill.prompts") / name
            try:
                text = self.texts[name] = source.read_text(encoding="utf-8-sig")
                if name.endswith(".json"):
                    self._examples[name] = json.loads(text)
                else:
                    self._templates[name] = environment.from_string(text)
            except (TemplateError, ValueError) as error:
                raise KBError(f"Cannot read {source}: {error}. Mend it or delete it.") from error
        self._check()

    def fingerprint(self, names: tuple[str, ...]) -> str:
        return hashlib.sha256("\0".join(self.texts[n] for n in names).encode()).hexdigest()[:16]

    def ask(self, section: str | None, excerpt: str, kind: str) -> list[Message]:
        """Has the teacher write a question of this kind about an excerpt, and its answer."""
        messages = [Message("system", self._render("ask_system"))]
        for example in self._examples["ask_examples.json"]:
            messages.append(Message("user", self._render("ask_user", **example)))
            reply = draft_text(example["question"], example["answer"])
            messages.append(Message("assistant", reply))
        request = self._render("ask_user", section=section, excerpt=excerpt, kind=kind)
        return [*messages, Message("user", request)]

    def answer(self, chunk: Chunk, question: str) -> list[Message]:
        """Has a model that we did not train answer from a passage, after worked examples."""
        messages = [Message("system", self._render("answer_system", no_answer=NO_ANSWER))]
        for example in self._examples["answer_examples.json"]:
            for index, turn in enumerate(example["turns"]):
                shown = {**example, **turn} | ({"passage": None} if index else {})
                messages.append(Message("user", self._render("answer_user", **shown)))
                messages.append(Message("assistant", turn["answer"] or NO_ANSWER))
        return [*messages, self._question(chunk, question)]

    def student(self, chunk: Chunk, question: str) -> list[Message]:
        """The student's prompt, in training and in use. It has learnt what examples would show."""
        return [Message("system", self._render("student_system")), self._question(chunk, question)]

    def _check(self) -> None:
        """Builds each prompt once, so that a broken one fails before any model is loaded."""
        chunk = Chunk("passage", "section")
        self.student(chunk, "question")
        for name, build in {
            "ask_examples.json": lambda: self.ask("section", "excerpt", "fact"),
            "answer_examples.json": lambda: self.answer(chunk, "question"),
        }.items():
            try:
                build()
            except (KeyError, TypeError) as error:
                raise KBError(
                    f"{name} does not have the shipped file's form ({error!r}). Mend or delete it."
                ) from error

    def _question(self, chunk: Chunk, question: str) -> Message:
        values = {"section": chunk.section, "passage": chunk.text, "question": question}
        return Message("user", self._render("answer_user", **values))

    def _render(self, name: str, **values: Any) -> str:
        try:
            return self._templates[f"{name}.jinja"].render(**values)
        except TemplateError as error:
            raise KBError(f"The prompt {name}.jinja fails: {error}. Mend or delete it.") from error
