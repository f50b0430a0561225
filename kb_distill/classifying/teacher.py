"""The teacher's probabilities over a shortlist of labels, read from the letter of its reply.

A small model that is shown every label chooses badly, so it sees the likeliest few.
"""

import hashlib
import json
import math
import random
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from kb_distill.classifying.inputs import Label
from kb_distill.models import byte_targets
from kb_distill.models.content_filter import Filtered
from kb_distill.models.hub import ModelRef
from kb_distill.teaching.backend import Conversation, TeacherBackend
from kb_distill.teaching.opening import backend_of
from kb_distill.text.prompting import LETTERS, Prompts

_FEWEST, _MOST, _COVERED = 4, 6, 0.97  # labels on a shortlist, and the belief that they should hold
_TEXT, _EXAMPLE = 1500, 160  # characters that are shown
_UNSTATED = 0.9  # a letter's probability, where a server gives none
_AT_ONCE = 8  # texts, which fill a processor's passes or a server's slots


def pooled(prior: Tensor, said: Tensor) -> Tensor:
    """Both opinions of the labels, multiplied. The teacher alone says that none of them fits."""
    none = said[-1:] * (said[-1:] > 0.5)
    both = F.normalize((prior[:-1] + 1e-3) * (said[:-1] + 0.02), p=1, dim=0)
    return torch.cat([both * (1 - none), none])


class Teacher:
    """All its texts are masked already. `examples` has each one's label, and `vectors` its row.

    `log` keeps its replies for a later run. It holds none of the texts.
    """

    def __init__(
        self,
        ref: ModelRef,
        folder: Path,
        labels: Sequence[Label],
        examples: dict[str, int],
        vectors: Tensor,
        log: Path | None = None,
    ) -> None:
        self._ref, self._folder, self._labels, self._log = ref, folder, labels, log
        self._examples, self._vectors, self._prompts = list(examples.items()), vectors, Prompts()
        self._said: dict[str, list[float]] = {}
        for line in log.read_bytes().splitlines() if log and log.exists() else ():
            with suppress(ValueError):  # one that a crash cut short
                self._said |= json.loads(line)

    @cached_property
    def _backend(self) -> TeacherBackend:
        return backend_of(self._ref, self._folder)

    @property
    def at_once(self) -> int:
        return max(_AT_ONCE, 2 * self._backend.chunks_at_once)

    def recall(self, text: str, vector: Tensor, prior: Tensor) -> Tensor | None:
        """What `ask` gave before, without loading the model."""
        key, _, shortlist = self._request(text, vector, prior)
        return self._over_all(key, shortlist) if key in self._said else None

    def ask(self, texts: Sequence[str], vectors: Tensor, priors: Tensor) -> list[Tensor]:
        """(labels + 1,) for each text. All are zero where its reply was no use."""
        requests = list(map(self._request, texts, vectors, priors, strict=True))
        if new := [request for request in requests if request[0] not in self._said]:
            keys, conversations, shortlists = zip(*new, strict=True)
            said = dict(zip(keys, self._letters(conversations, shortlists), strict=True))
            self._said |= said
            if self._log:
                with self._log.open("a", encoding="utf-8") as log:
                    log.write(f"\n{json.dumps(said)}")
        return [self._over_all(key, shortlist) for key, _, shortlist in requests]

    def _request(
        self, text: str, vector: Tensor, prior: Tensor
    ) -> tuple[str, Conversation, list[int]]:
        beliefs, ranked = prior[:-1].topk(min(_MOST, len(self._labels)))
        shortlist = sorted(
            ranked[: max(int((beliefs.cumsum(0) < _COVERED).sum()) + 1, _FEWEST)].tolist()
        )
        random.Random(text).shuffle(shortlist)  # a model has its favourite letters
        by_likeness = (self._examples[i] for i in (self._vectors @ vector).argsort().tolist())
        nearest = {label: example[:_EXAMPLE] for example, label in by_likeness}
        options = [(self._labels[label].in_words, nearest.get(label, "")) for label in shortlist]
        messages = self._prompts.classify(text[:_TEXT], options)
        key = hashlib.sha256(repr((self._ref.key, messages)).encode()).hexdigest()[:24]
        return key, messages, shortlist

    def _over_all(self, key: str, shortlist: list[int]) -> Tensor:
        said = torch.zeros(len(self._labels) + 1)
        said[[*shortlist, -1]] = F.normalize(torch.tensor(self._said[key]), p=1, dim=0)
        return said

    def _letters(
        self, conversations: Sequence[Conversation], shortlists: Sequence[list[int]]
    ) -> list[list[float]]:
        offered = [LETTERS[: len(shortlist) + 1] for shortlist in shortlists]
        try:
            replies = self._backend.answer(conversations, [""] * len(conversations))
        except Filtered:  # which costs that text alone
            if len(conversations) == 1:
                return [[0.0] * len(offered[0])]
            return [
                self._letters([c], [s])[0] for c, s in zip(conversations, shortlists, strict=True)
            ]
        return [
            _odds(reply.text, self._backend.spell(reply.soft_targets), letters)
            for reply, letters in zip(replies, offered, strict=True)
        ]


def _odds(reply: str, soft_targets: bytes, letters: str) -> list[float]:
    odds = dict.fromkeys(letters, 0.0)
    for spelling in byte_targets.opinions(soft_targets, temperature=1):
        for token, log_prob in spelling[0][1]:
            if (letter := token.decode(errors="replace").strip()) in odds:
                odds[letter] += math.exp(log_prob)
    if sum(odds.values()) < 0.1:  # the server gave none, or the reply opens with something else
        chosen = re.search(rf"\b[{letters}]\b", reply)
        rest = (1 - _UNSTATED) / len(letters)
        return [rest + _UNSTATED * (letter == chosen[0]) if chosen else 0.0 for letter in letters]
    return [round(p, 5) for p in odds.values()]
