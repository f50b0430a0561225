"""Builds every conversation that a model is shown, from the files in `prompts/`.

Each file has a Chinese counterpart in `prompts/zh/`. A conversation is in its passage's language.
For any other language, the teacher gets the English prompts and is told which to write in.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.text.language import language_name, language_of

# The reply for a passage that does not answer. Its first token stands for it when answering.
NO_ANSWER = "[not in the passage]"
LETTERS = "ABCDEFG"  # of the labels on a shortlist, and then of "none of these"

TEACHER_FILES = (
    "ask_system.jinja",
    "ask_user.jinja",
    "ask_examples.json",
    "answer_system.jinja",
    "answer_user.jinja",
    "answer_examples.json",
)
STUDENT_FILES = ("student_system.jinja", "answer_user.jinja", "recall_system.jinja")
_REWORDING_FILES = ("reword_system.jinja", "reword_examples.json")
_WRITING_FILES = ("write_system.jinja", "write_user.jinja", "write_examples.json")
_ENGLISH_ONLY = (
    "other_language.jinja",
    "pose_system.jinja",
    "pose_user.jinja",
    "pose_examples.json",
    "classify_system.jinja",
    "classify_user.jinja",
)
_FOLDERS = {"en": "", "zh": "zh/"}


@dataclass(frozen=True)
class Message:
    role: str
    content: str


def draft_text(question: str, answer: str = "") -> str:
    """The teacher's reply to `Prompts.ask`; without an answer, the start of that reply."""
    return f"Question: {question}\nAnswer: {answer}" if answer else f"Question: {question}".strip()


def parse_draft(text: str) -> tuple[str, str] | None:
    """The question and the answer in a reply, if it has the form of `draft_text`."""
    # A teacher that writes in another language may translate the second label too.
    label = r"(?:\s*(?:Answer|答案)|\s*\n[^\W\d]{2,12} ?)[:：]"
    match = re.fullmatch(rf"Question: *(\S.*[?？؟]){label} *(\S.*)", text.strip())
    return (match[1], match[2]) if match else None


def chunk_language(chunk: Chunk) -> str:
    return language_of([chunk.section or "", chunk.text])


class Prompts:
    """The shipped prompts, each replaced by any file of its name in `overrides`."""

    def __init__(self, overrides: Path | None = None) -> None:
        self._texts: dict[str, str] = {}
        names = {*TEACHER_FILES, *STUDENT_FILES, *_REWORDING_FILES, *_WRITING_FILES}
        for name in [*_paths(names, _FOLDERS), *_ENGLISH_ONLY]:
            own = overrides / name if overrides else None
            source = own if own and own.exists() else files("kb_distill.prompts") / name
            try:
                self._texts[name] = source.read_text(encoding="utf-8-sig")
                self._parsed(name)
            except (TemplateError, ValueError) as error:
                raise KBError(f"Cannot read {source}: {error}. Mend it or delete it.") from error
        self._check()

    def fingerprint(self, names: Iterable[str], languages: Iterable[str] = ("en",)) -> str:
        texts = (self._texts[path] for path in _paths(names, languages))
        return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]

    def save(self, names: Iterable[str], folder: Path) -> None:
        for path in _paths(names, _FOLDERS):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(self._texts[path], encoding="utf-8")

    def ask(
        self, section: str | None, excerpt: str, kind: str, word: str = "", language: str = "en"
    ) -> list[Message]:
        """Has the teacher write a question of this kind about an excerpt, and its answer."""
        messages = [Message("system", self._render(language, "ask_system"))]
        for example in self._examples(language, "ask"):
            messages.append(Message("user", self._render(language, "ask_user", **example)))
            reply = draft_text(example["question"], example["answer"])
            messages.append(Message("assistant", reply))
        values = {"section": section, "excerpt": excerpt, "kind": kind, "word": word}
        return [*messages, self._request(language, self._render(language, "ask_user", **values))]

    def pose(self, section: str | None, excerpt: str, kind: str) -> list[Message]:
        """Has the teacher write a question of this kind, to which the excerpt is the reply."""
        messages = [Message("system", self._render("en", "pose_system"))]
        for example in self._examples("en", "pose"):
            messages.append(Message("user", self._render("en", "pose_user", **example)))
            messages.append(Message("assistant", example["question"]))
        values = {"section": section, "excerpt": excerpt, "kind": kind}
        return [*messages, Message("user", self._render("en", "pose_user", **values))]

    def answer(self, chunk: Chunk, question: str) -> list[Message]:
        """Has a model that we did not train answer from a passage, after worked examples."""
        language = chunk_language(chunk)
        messages = [Message("system", self._render(language, "answer_system", no_answer=NO_ANSWER))]
        for example in self._examples(language, "answer"):
            for index, turn in enumerate(example["turns"]):
                shown = {**example, **turn} | ({"passage": None} if index else {})
                messages.append(Message("user", self._render(language, "answer_user", **shown)))
                messages.append(Message("assistant", turn["answer"] or NO_ANSWER))
        return [*messages, self._question(language, chunk, question)]

    def write(self, passages: Sequence[Chunk], question: str) -> list[Message]:
        """Has the teacher compose a reply from several passages, after worked examples."""
        language = language_of(passage.text for passage in passages)
        messages = [Message("system", self._render(language, "write_system", no_answer=NO_ANSWER))]
        for example in self._examples(language, "write"):
            messages.append(Message("user", self._render(language, "write_user", **example)))
            messages.append(Message("assistant", example["reply"] or NO_ANSWER))
        shown = [{"section": passage.section, "text": passage.text} for passage in passages]
        values = {"passages": shown, "question": question}
        return [*messages, self._request(language, self._render(language, "write_user", **values))]

    def student(self, chunk: Chunk, question: str) -> list[Message]:
        """The student's prompt, in training and in use. It has learnt what examples would show."""
        language = chunk_language(chunk)
        system = Message("system", self._render(language, "student_system"))
        return [system, self._question(language, chunk, question)]

    def recall(self, question: str) -> list[Message]:
        """The student's prompt with the book closed."""
        system = self._render(language_of(question), "recall_system")
        return [Message("system", system), Message("user", question)]

    def reword(self, question: str) -> list[Message]:
        language = language_of(question)
        messages = [Message("system", self._render(language, "reword_system"))]
        for example in self._examples(language, "reword"):
            messages.append(Message("user", example["question"]))
            messages.append(Message("assistant", example["reworded"]))
        return [*messages, self._request(language, question)]

    def classify(self, text: str, options: Sequence[tuple[str, str]]) -> list[Message]:
        """Has the teacher choose among labels, each with an example if it has one."""
        lettered = [(letter, *option) for letter, option in zip(LETTERS, options, strict=False)]
        values = {"text": text, "options": lettered, "none": LETTERS[len(options)]}
        system = Message("system", self._render("en", "classify_system"))
        return [system, Message("user", self._render("en", "classify_user", **values))]

    def _check(self) -> None:
        """Builds each prompt once, so that a broken one fails before any model is loaded."""
        for language, text in {"en": "text", "zh": "文字", "ja": "もじ"}.items():
            chunk = Chunk(text, text)
            self.student(chunk, text)
            self.recall(text)
            for name, arguments in {
                "ask": (text, text, "fact", text, language),
                "pose": (text, text, "task"),
                "answer": (chunk, text),
                "reword": (text,),
                "write": ([chunk], text),
            }.items():
                try:
                    getattr(self, name)(*arguments)
                except (KeyError, TypeError) as error:
                    raise KBError(
                        f"{_folder(language)}{name}_examples.json does not have the shipped "
                        f"file's form ({error!r}). Mend or delete it."
                    ) from error

    def _question(self, language: str, chunk: Chunk, question: str) -> Message:
        values = {"section": chunk.section, "passage": chunk.text, "question": question}
        return Message("user", self._render(language, "answer_user", **values))

    def _request(self, language: str, text: str) -> Message:
        """For new words. An answer that is copied from its passage needs no telling."""
        if language not in _FOLDERS:
            text += "\n" + self._render(
                language, "other_language", language=language_name(language)
            )
        return Message("user", text)

    def _parsed(self, path: str) -> Any:
        return _parse(self._texts[path], path.endswith(".json"))

    def _examples(self, language: str, name: str) -> list[dict[str, Any]]:
        return self._parsed(f"{_folder(language)}{name}_examples.json")

    def _render(self, language: str, name: str, /, **values: Any) -> str:
        path = f"{_folder(language)}{name}.jinja"
        try:
            return self._parsed(path).render(**values)
        except TemplateError as error:
            raise KBError(f"The prompt {path} fails: {error}. Mend or delete it.") from error


def _folder(language: str) -> str:
    return _FOLDERS.get(language, "")


def _paths(names: Iterable[str], languages: Iterable[str]) -> list[str]:
    return [_folder(language) + name for language in languages for name in names]


@cache  # outside `Prompts`, since a template cannot be sent to a worker
def _parse(text: str, is_json: bool) -> Any:
    if is_json:
        return json.loads(text)
    # Sandboxed, since a knowledge base and its prompts may come from someone else.
    return SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True).from_string(text)
