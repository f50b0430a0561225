"""`classify train`, from top to bottom: embed, spread, ask the teacher, spread, distil, judge."""

import random
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from torch import Tensor

from kb_distill.classifying import judging
from kb_distill.classifying.classifier import LONGEST, Record, Scorecard, beliefs_of
from kb_distill.classifying.folder import Folder
from kb_distill.classifying.inputs import read_examples, read_labels, read_texts, tidy
from kb_distill.classifying.spreading import Pile
from kb_distill.classifying.student import Student
from kb_distill.classifying.teacher import Teacher, pooled
from kb_distill.classifying.texts import Texts
from kb_distill.core.clock import Clock
from kb_distill.core.errors import KBError
from kb_distill.core.progress import say, stage
from kb_distill.core.settings import MaskLevel, Settings
from kb_distill.core.statistics import rate
from kb_distill.models.consent import confirm
from kb_distill.models.hardware import gpu_billions, memory_gigabytes
from kb_distill.models.hub import ModelRef, pin, require_plain_attention
from kb_distill.pipeline.choice import check_licences, default_models, served
from kb_distill.privacy.masking import Masker
from kb_distill.retrieval.encoders import Embedder, plain_embedder
from kb_distill.text.language import main_language

_ENGLISH_STUDENT = "sentence-transformers/all-MiniLM-L6-v2"
_MOST_TEXTS = 30_000  # since every two are compared
_MOST_CHECKED, _SAMPLE = 48, 1500  # texts


def train(
    texts: Path,
    labels: Path,
    examples: Path | None,
    out: Path,
    *,
    budget: str = Settings.budget,
    teacher: str | None = None,
    teacher_url: str | None = None,
    student: str | None = None,
    mask: MaskLevel = "data",
    accept_licence: bool = False,
) -> None:
    settings = Settings(
        budget, teacher=teacher, teacher_url=teacher_url, student=student, mask=mask
    )
    clock, folder, names = Clock(budget, time.monotonic()), Folder(out), read_labels(labels)
    given = read_examples(examples, names) if examples else {}
    pile = sorted({tidy(text) for text in read_texts(texts)} - {"", *given})
    if len(pile) + len(given) < 2 * len(names):
        raise KBError(
            f"{texts} has too few texts for {len(names)} labels. Give two for each, or more."
        )
    random.Random(0).shuffle(pile)
    if len(pile) > _MOST_TEXTS:
        say(f"Of the {len(pile):,} texts, a random {_MOST_TEXTS:,} are used.")
    with clock.stopped():
        models, licences = _choose(
            settings, main_language([*given, *pile[:_SAMPLE]]), accept_licence
        )
    with folder.opened():
        if models["teacher"].url:
            confirm(folder.out, models["teacher"].url)
        masker = Masker(folder.secret(), mask)
        given = {masker.mask(text[:LONGEST]): label for text, label in given.items()}
        pile = [masker.mask(text[:LONGEST]) for text in pile[:_MOST_TEXTS]]
        record = Record(names, models["teacher"], models["student"], "", mask, licences, given)
        _distil(record, Texts(record, pile, folder.scratch), folder, clock)


def _choose(
    settings: Settings, language: str, accept: bool
) -> tuple[dict[str, ModelRef], dict[str, str]]:
    defaults = default_models(language, gpu_billions(), memory_gigabytes())
    usual = _ENGLISH_STUDENT if language == "en" else defaults["embedder"]
    teacher = ModelRef((settings.teachers or [defaults["teacher"]])[0])
    if settings.teacher_url:
        (teacher,) = served(settings.teacher_url, settings.teachers, [])
    models = {"teacher": teacher, "student": ModelRef(str(settings.student or usual))}
    licences = check_licences(models, {}, accept=accept)
    local = [role for role, ref in models.items() if not ref.url]
    if not teacher.url:
        require_plain_attention(teacher)
    return models | dict(zip(local, pin([models[role] for role in local]), strict=True)), licences


def _distil(record: Record, texts: Texts, folder: Folder, clock: Clock) -> None:
    vectors, held = texts.vectors, texts.held
    pile = Pile(vectors, texts.names)
    prior = pile.beliefs(texts.shown, {})
    checks, taught = _teach(record, texts, pile, prior, folder, clock)

    student = Student(record.student, texts.prefix, texts.all, vectors, folder.scratch)
    beliefs, end = pile.beliefs(texts.shown, taught), clock.after(0.4 if held else 0.85)
    student.learn(texts.rows(texts.unseen, held), list(texts.shown), beliefs, end)
    head, own = _saved(student, texts, beliefs, folder)

    plain = judging.head_of(judging.baseline(vectors, texts.shown, texts.names), vectors, prior)
    ours, theirs = beliefs_of(own, head), beliefs_of(vectors, plain)
    truth = held or {row: int(opinion.argmax()) for row, opinion in checks.items()}
    right = [[int(b[row].argmax()) == truth[row] for row in truth] for b in (ours, theirs)]
    lost = bool(held) and sum(right[0]) < sum(right[1])
    tried = [((theirs if lost else ours)[row], checks[row], held[row]) for row in checks if held]

    if held:  # they have served, and are too few to go without
        beliefs = pile.beliefs(texts.known, taught)
    if lost:
        folder.draft(plain_embedder(record.student))
        weights = judging.baseline(vectors, texts.known, texts.names)
        head, own = judging.head_of(weights, vectors, beliefs), vectors
    elif held:
        student.learn(texts.rows(texts.unseen), list(texts.known), beliefs, clock.after(0.85))
        head, own = _saved(student, texts, beliefs, folder)

    usual = beliefs_of(own[-_SAMPLE:], head)
    card = Scorecard(
        against="examples" if held else "teacher",
        student=rate(right[0]),
        baseline=rate(right[1]),
        kept="baseline" if lost else "student",
        texts=len(vectors),
        taught=len(taught),
        confused=judging.confused(usual, record.labels),
    )
    least_fit = judging.least_fit(own[texts.unseen] if texts.unseen else own, head["centres"])
    record = replace(record, prefix=texts.prefix, scorecard=card, least_fit=least_fit)
    head["examples"] = own[: len(texts.known)].clone()
    folder.publish(head, replace(record, threshold=judging.threshold(usual, tried)))


def _teach(
    record: Record, texts: Texts, pile: Pile, prior: Tensor, folder: Folder, clock: Clock
) -> tuple[dict[int, Tensor], dict[int, Tensor]]:
    """By row: what the teacher says of texts that are kept aside, and the soft labels to spread."""
    vectors, held, shown = texts.vectors, texts.held, texts.shown
    examples = {texts.all[row]: label for row, label in shown.items()}
    teacher = Teacher(
        record.teacher, folder.out, record.labels, examples, vectors[list(shown)], folder.replies
    )

    def ask(doing: str, order: Iterator[int], count: int, end: float) -> dict[int, Tensor]:
        said = {}
        for row in order:
            if (opinion := teacher.recall(texts.all[row], vectors[row], prior[row])) is None:
                order = chain([row], order)
                break
            said[row] = opinion
        # More labels would void a checkpoint, so interrupted training is finished first.
        if len(said) < count and not any(folder.scratch.glob("*.pt")):
            size = teacher.at_once
            with stage(doing, end) as bar:
                while bar.has_time() and (rows := list(islice(order, size))):
                    asked = teacher.ask(
                        [texts.all[row] for row in rows], vectors[rows], prior[rows]
                    )
                    said |= zip(rows, asked, strict=True)
                    bar.advance(len(said) / count, f"{len(said)} texts")
        return {row: opinion for row, opinion in said.items() if opinion.any()}

    # It is tried on the examples of which the student will be least sure, as it is in use.
    doubtful = sorted(held, key=lambda row: float(prior[row].max()))[: len(held) // 3]
    checked = (doubtful if held else texts.unseen)[:_MOST_CHECKED]
    end, barred = clock.after(0.45 if held else 0.65), {*texts.known, *texts.unseen}
    checks = ask("Testing", iter(checked), len(checked), clock.after(0.15))
    said = ask("Labelling", pile.most_telling(prior, barred), len(prior) - len(barred), end)
    return checks, {row: pooled(prior[row], opinion) for row, opinion in said.items()}


def _saved(
    student: Student, texts: Texts, beliefs: Tensor, folder: Folder
) -> tuple[dict[str, Tensor], Tensor]:
    """The student's head, and its vectors of the first texts, read as `predict` will read them."""
    embedder = Embedder(ModelRef(str(folder.draft(student.model))))
    own = texts.encode(embedder, texts.all[: len(texts.known) + _SAMPLE])
    return judging.head_of(student.head, own, beliefs[: len(own)]), own
