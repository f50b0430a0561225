"""A trained classifier: a folder that sentence-transformers loads, with a head beside the model."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from kb_distill.classifying.inputs import Label, tidy
from kb_distill.classifying.teacher import Teacher, pooled
from kb_distill.core.errors import KBError
from kb_distill.core.results import Figure
from kb_distill.core.settings import CLASSIFIER_RECORD, ClassifierRoute, MaskLevel
from kb_distill.models.hub import ModelRef
from kb_distill.privacy.masking import Masker
from kb_distill.retrieval.encoders import Embedder

HEAD = "head.safetensors"
_FORMAT, _AT_ONCE = 1, 256
_SUREST_NONE = 0.95  # by distance alone, since an odd wording is far from every label too
LONGEST = 10_000  # characters of a text that are read; no student takes in as many


@dataclass(frozen=True)
class Prediction:
    text: str
    label: str | None  # None for none of them
    confidence: float
    answered_by: str  # student or teacher
    escalated: bool


@dataclass(frozen=True)
class Scorecard:
    against: str  # "examples" that were held back, or only the "teacher"
    student: Figure | None
    baseline: Figure | None
    kept: str  # student or baseline
    texts: int
    taught: int  # of the texts, by the teacher
    confused: list[tuple[str, str, float]]  # two labels, and the percent of texts torn between them


@dataclass(frozen=True)
class Record:
    labels: list[Label]
    teacher: ModelRef
    student: ModelRef  # as it was before
    prefix: str  # of every text that the student reads
    mask: MaskLevel
    licences: dict[str, str]
    examples: dict[str, int] = field(default_factory=dict)  # masked, for the teacher's prompts
    threshold: float = 0.0  # the least confidence at which the student answers
    least_fit: float = -1.0  # the cosine with the nearest label's centre, below which none fits
    scorecard: Scorecard | None = None
    format: int = _FORMAT


def beliefs_of(vectors: Tensor, head: dict[str, Tensor], least_fit: float = -1) -> Tensor:
    """(texts, labels + 1). "None" takes over below `least_fit`."""
    beliefs = (vectors @ head["weights"].T + head["bias"]).softmax(1)
    none = _SUREST_NONE * torch.sigmoid(100 * (least_fit - (vectors @ head["centres"].T).amax(1)))
    beliefs *= 1 - none[:, None]
    beliefs[:, -1] += none
    return beliefs


class Classifier:
    """Gives texts their labels. A mistake that the user can put right raises `KBError`.

    >>> classifier = Classifier.train("messages.txt", "labels.txt", "triage", budget="20m")
    >>> Classifier("triage").predict("My card has not come").label
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        try:
            data = (self.folder / CLASSIFIER_RECORD).read_bytes()
            if msgspec.json.decode(data, type=dict).get("format") != _FORMAT:
                raise KBError(f"{self.folder} is from a newer release. Upgrade kb-distill.")
            self.record = msgspec.json.decode(data, type=Record)
            self._head = load_file(self.folder / HEAD)
        except (OSError, msgspec.DecodeError, SafetensorError) as error:
            raise KBError(
                f"{self.folder} holds no finished classifier ({error}). "
                "Check the path, or run `kb-distill classify train` to its end."
            ) from error
        self._student = Embedder(ModelRef(str(self.folder)))

    @classmethod
    def train(
        cls,
        texts: str | PathLike[str],
        labels: str | PathLike[str],
        out: str | PathLike[str],
        *,
        examples: str | PathLike[str] | None = None,
        **options: Any,
    ) -> Classifier:
        """From files. `options` are those of `kb-distill classify train`, such as `budget`."""
        from kb_distill.classifying.method import train

        train(Path(texts), Path(labels), Path(examples) if examples else None, Path(out), **options)
        return cls(out)

    def predict(
        self, text: str, route: ClassifierRoute = "auto", threshold: float | None = None
    ) -> Prediction:
        return next(self.predict_all([text], route, threshold))

    def predict_all(
        self, texts: Iterable[str], route: ClassifierRoute = "auto", threshold: float | None = None
    ) -> Iterator[Prediction]:
        """In their order, and many times as fast as one by one. `threshold` replaces its own."""
        if route not in get_args(ClassifierRoute):
            raise KBError(f"Unknown route {route!r}. Choose auto, student or teacher.")
        least = self.record.threshold if threshold is None else threshold
        least = {"auto": least, "student": 0.0, "teacher": 2.0}[route]
        texts, size = iter([texts] if isinstance(texts, str) else texts), _AT_ONCE
        while batch := list(islice(texts, size // 16 if route == "teacher" else size)):
            yield from self._predict(batch, least, pool=route == "auto")

    def _predict(self, texts: Sequence[str], least: float, *, pool: bool) -> Iterator[Prediction]:
        tidied = [tidy(text)[:LONGEST] for text in texts]
        vectors = torch.from_numpy(self._student.encode(self.record.prefix, tidied))
        beliefs = beliefs_of(vectors, self._head, self.record.least_fit)
        beliefs[[not text for text in tidied]] = torch.eye(beliefs.shape[1])[-1]
        answered_by = ["student"] * len(texts)
        unsure = [i for i, p in enumerate(beliefs.amax(1).tolist()) if p < least and tidied[i]]
        if unsure:
            masker = Masker(
                secrets.token_hex(), self.record.mask if self.record.teacher.url else "none"
            )
            shown = [masker.mask(tidied[i]) for i in unsure]
            for i, said in zip(
                unsure, self._teacher.ask(shown, vectors[unsure], beliefs[unsure]), strict=True
            ):
                if said.any():
                    beliefs[i] = pooled(beliefs[i], said) if pool else said
                    answered_by[i] = "teacher"
        names = [*(label.name for label in self.record.labels), None]
        for i, (text, belief) in enumerate(zip(texts, beliefs.numpy(), strict=True)):
            label, confidence = names[belief.argmax()], round(float(belief.max()), 4)
            yield Prediction(text, label, confidence, answered_by[i], i in unsure)

    @cached_property
    def _teacher(self) -> Teacher:
        record = self.record
        return Teacher(
            record.teacher, self.folder, record.labels, record.examples, self._head["examples"]
        )
