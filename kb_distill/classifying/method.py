"""`classify train`, from top to bottom: embed, spread, ask the teacher, spread, distil, judge."""

import hashlib
import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from kb_distill.classifying import judging
from kb_distill.classifying.classifier import LONGEST, Record, Scorecard, beliefs_of
from kb_distill.classifying.folder import Folder
from kb_distill.classifying.inputs import read_examples, read_labels, read_texts, tidy
from kb_distill.classifying.spreading import Pile
from kb_distill.classifying.student import Student
from kb_distill.classifying.teacher import Teacher, pooled
from kb_distill.core.clock import Clock
from kb_distill.core.errors import KBError
from kb_distill.core.files import write_whole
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
_MOST_UNSEEN, _MOST_CHECKED, _SAMPLE = 400, 48, 1500  # texts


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
        _Run(record, pile, folder, clock).distil()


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


class _Run:
    """A text is known by its row: first the examples, and then the pile, which is shuffled."""

    def __init__(self, record: Record, pile: list[str], folder: Folder, clock: Clock) -> None:
        embedder = Embedder(record.student)
        self.record = replace(record, prefix=embedder.query_prefix)
        self.texts, self.folder, self.clock = [*record.examples, *pile], folder, clock
        self.known = dict(enumerate(record.examples.values()))
        self.held = _held_back(self.known)
        # These are never learnt, so they show how the student meets new texts.
        self.unseen = list(range(len(self.known), len(self.texts)))[
            : min(len(pile) // 10, _MOST_UNSEEN)
        ]
        self.names = self._encode(embedder, [label.in_words for label in record.labels])
        self.vectors = self._embed(embedder)

    def distil(self) -> None:
        record, folder, clock, vectors = self.record, self.folder, self.clock, self.vectors
        shown = {row: label for row, label in self.known.items() if row not in self.held}
        rows = sorted({*range(len(vectors))} - {*self.unseen})
        pile = Pile(vectors, self.names)
        prior = pile.beliefs(shown, {})

        examples = {self.texts[row]: label for row, label in shown.items()}
        teacher = Teacher(
            record.teacher,
            folder.out,
            record.labels,
            examples,
            vectors[list(shown)],
            folder.replies,
        )
        # It is tried on the examples of which the student will be least sure, as it is in use.
        doubtful = sorted(self.held, key=lambda row: float(prior[row].max()))[: len(self.held) // 3]
        checked = (doubtful if self.held else self.unseen)[:_MOST_CHECKED]
        end = clock.after(0.45 if self.held else 0.65)
        checks = self._ask("Testing", teacher, checked, len(checked), prior, clock.after(0.15))
        barred = {*self.known, *self.unseen}
        order = pile.most_telling(prior, barred)
        said = self._ask("Labelling", teacher, order, len(vectors) - len(barred), prior, end)
        del teacher  # whose memory is needed for training
        taught = {row: pooled(prior[row], opinion) for row, opinion in said.items()}

        student = Student(record.student, record.prefix, self.texts, vectors, folder.scratch)
        beliefs = pile.beliefs(shown, taught)
        first = [row for row in rows if row not in self.held]
        student.learn(first, list(shown), beliefs, clock.after(0.4 if self.held else 0.85))
        head, own = self._head(student, beliefs)
        truth = self.held or {row: int(opinion.argmax()) for row, opinion in checks.items()}
        plain = judging.head_of(judging.baseline(vectors, shown, self.names), vectors, prior)
        ours, theirs = beliefs_of(own, head, -1), beliefs_of(vectors, plain, -1)
        scores = [
            [int(b[row].argmax()) == label for row, label in truth.items()] for b in (ours, theirs)
        ]
        kept = "baseline" if self.held and sum(scores[0]) < sum(scores[1]) else "student"
        believed = ours if kept == "student" else theirs
        tried = [(believed[row], checks[row], self.held[row]) for row in checks if self.held]
        tried.sort(key=lambda trial: float(trial[0].max()))

        if self.held:  # they have served, and are too few to go without
            beliefs = pile.beliefs(self.known, taught)
        if kept == "baseline":
            folder.draft(plain_embedder(record.student))
            weights = judging.baseline(vectors, self.known, self.names)
            head, own = judging.head_of(weights, vectors, beliefs), vectors
        elif self.held:
            student.learn(rows, list(self.known), beliefs, clock.after(0.85))
            head, own = self._head(student, beliefs)
        sample = own[len(self.known) :][:_SAMPLE] if len(own) > len(self.known) else own
        least_fit = judging.least_fit(own[self.unseen or rows[:_SAMPLE]], head["centres"])
        usual = beliefs_of(sample, head, -1)
        confused = judging.confused(usual, record.labels)
        against = "examples" if self.held else "teacher"
        card = Scorecard(
            against, rate(scores[0]), rate(scores[1]), kept, len(vectors), len(taught), confused
        )
        threshold = judging.threshold(usual, tried)
        head["examples"] = own[: len(self.known)].clone()
        folder.publish(
            head, replace(record, scorecard=card, threshold=threshold, least_fit=least_fit)
        )

    def _ask(
        self,
        name: str,
        teacher: Teacher,
        order: Iterable[int],
        count: int,
        prior: Tensor,
        end: float,
    ) -> dict[int, Tensor]:
        """What the teacher says of these rows, as far as earlier runs and the time go."""
        said: dict[int, Tensor] = {}

        def is_new(row: int) -> bool:
            if (
                opinion := teacher.recall(self.texts[row], self.vectors[row], prior[row])
            ) is not None:
                said[row] = opinion
            return opinion is None

        new: Iterator[int] = filter(is_new, order)
        # More labels would void the checkpoint, so interrupted training is finished first.
        if (row := next(new, None)) is not None and not any(self.folder.scratch.glob("*.pt")):
            new, size = chain([row], new), teacher.at_once
            with stage(name, end) as bar:
                while bar.has_time() and (batch := list(islice(new, size))):
                    texts = [self.texts[row] for row in batch]
                    said |= zip(
                        batch, teacher.ask(texts, self.vectors[batch], prior[batch]), strict=True
                    )
                    bar.advance(len(said) / count, f"{len(said)} texts")
        return {row: opinion for row, opinion in said.items() if opinion.any()}

    def _head(self, student: Student, beliefs: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Saves the student, and reads the first texts with it as `predict` will."""
        embedder = Embedder(ModelRef(str(self.folder.draft(student.model))))
        own = self._encode(embedder, self.texts[: len(self.known) + _SAMPLE])
        return judging.head_of(student.head, own, beliefs[: len(own)]), own

    def _embed(self, embedder: Embedder) -> Tensor:
        digest = hashlib.sha256(repr((self.record.student.key, self.texts)).encode()).hexdigest()
        path = self.folder.scratch / f"{digest[:16]}.vectors"
        if not path.exists():
            for stale in self.folder.scratch.glob("*.*"):
                stale.unlink()
            parts = []
            with stage("Embedding") as bar:
                for start in range(0, len(self.texts), 256):
                    parts.append(self._encode(embedder, self.texts[start : start + 256]))
                    bar.advance((start + 256) / len(self.texts))
            write_whole(path, save({"vectors": torch.cat(parts)}))
        return load(path.read_bytes())["vectors"]

    def _encode(self, embedder: Embedder, texts: Sequence[str]) -> Tensor:
        return torch.from_numpy(embedder.encode(self.record.prefix, texts))


def _held_back(known: dict[int, int]) -> dict[int, int]:
    """Every fourth example of a label, and its second, so that even two serve."""
    seen: Counter[int] = Counter()
    held = {}
    for row in random.Random(0).sample(list(known), len(known)):
        seen[known[row]] += 1
        if seen[known[row]] % 4 == 2:
            held[row] = known[row]
    return held
