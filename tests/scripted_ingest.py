"""Stands in for every model of an ingest, so that the pipeline's joints are tested in no time.

Documents say "The rope is kept in bay 7.", and the teacher asks where the rope is kept.
"""

import re
import time
import zlib
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from kb_distill.answering import answerer
from kb_distill.answering.reader import Proposal, Proposals
from kb_distill.models.licences import OWN_CHOICE
from kb_distill.pipeline import choice, indexing, judging, method, plan, training
from kb_distill.retrieval import search
from kb_distill.store import NewPair, versions
from kb_distill.teaching.checks import question_key
from kb_distill.teaching.teacher import ChunkLabels
from kb_distill.text.keywords import terms
from kb_distill.text.sentences import sentence_spans

THINGS = [f"{a}{b}x" for a in "bcdfg" for b in ("al", "om", "ur", "ik", "ep", "yn", "oz", "uv")]
FACT = re.compile(r"The (\w+) is kept in (bay \d+)\.")


def fact(thing, bay):
    return f"The {thing} is kept in bay {bay}."


def manual(things=THINGS, heading="Store", filler="Mind the step."):
    return "".join(
        f"# {heading} {n}\n\n{filler} {fact(thing, THINGS.index(thing))}\n\n"
        for n, thing in enumerate(things)
    )


class Encoder:
    """Both search models, by shared terms."""

    def __init__(self, ref):
        pass

    def fits(self, chunk):
        return True

    def queries(self, texts):
        vectors = np.full((len(texts), 256), 1e-3, np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            vector[[zlib.crc32(term.encode()) % 256 for term in terms(text)]] = 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def chunks(self, chunks):
        texts = ([c.text, *(c.text[a:b] for a, b in sentence_spans(c.text))] for c in chunks)
        return list(map(self.queries, texts))

    def relevance(self, query, texts):
        asked = set(terms(query))
        return np.array([12 * len(asked & set(terms(t))) / max(len(asked), 1) - 6 for t in texts])


class Reader:
    def propose(self, question, chunk):
        known = [bay for thing, bay in FACT.findall(chunk.text) if thing in terms(question)]
        return Proposals([Proposal((known or ["bay"])[0], 0.0)], silent=0.0 if known else 1.0)

    def skim(self, question, chunk):
        return Proposals([], self.propose(question, chunk).silent)


class World:
    """`requests` and `trainings` record the work. Each request moves the clocks on."""

    def __init__(self, monkeypatch, *, teacher=True, starter=False):
        self.requests, self.trainings, self.request_seconds, self.epochs_in_time = [], [], 0, 99
        self._ahead, patch = 0, monkeypatch.setattr
        for clock in (time.monotonic, time.time):
            patch(time, clock.__name__, lambda real=clock: real() + self._ahead)
        self.gigabytes = 8
        patch(choice, "pin", list)
        patch(choice, "require_plain_attention", lambda ref: None)
        patch(choice, "memory_gigabytes", lambda: self.gigabytes)
        if not starter:
            for module in (versions, plan, answerer):
                patch(module, "starter", lambda store: None)
        patch(choice, "read_licence", lambda ref: OWN_CHOICE)
        patch("kb_distill.models.hub.ModelRef.folder", lambda ref: None)
        for module in (choice, training):
            patch(module, "ChatTokenizer", lambda folder: None)
        for module, name in [(indexing, "Embedder"), (search, "Embedder"), (search, "Reranker")]:
            patch(module, name, Encoder)
        patch(training, "Targets", lambda *_: None)
        patch(
            training, "reading_examples", lambda lessons, *_: {"top_probs": [[[1]]] * len(lessons)}
        )
        patch(training, "fit_marker", lambda reader, lessons, start, *_: start)
        patch(training, "train", self._train)
        for module in (judging, answerer, training):
            patch(module, "student_reader", lambda *_: Reader())
        patch(judging, "untrained", lambda *_: (Reader(), None))
        if teacher:
            patch(answerer, "untrained", lambda *_: (Reader(), None))
            opened = SimpleNamespace(chunks_at_once=1), Reader()
            patch(method, "open_teacher", contextmanager(lambda *_: iter([opened])))
            patch(method, "Teacher", self._teacher)

    def _teacher(self, backend, prompts):
        def label_one(chunk, count, asked):
            self.requests.append((chunk.id, count))
            self._ahead += count * self.request_seconds
            facts = FACT.findall(chunk.text)
            pairs = [NewPair("fact", f"Where is the {thing} kept?", bay) for thing, bay in facts]
            return ChunkLabels(count, [p for p in pairs if question_key(p.question) not in asked])

        def label(orders, asked):
            return [label_one(order.chunk, order.requests, asked) for order in orders]

        return SimpleNamespace(
            label=label, prompts=prompts, backend=SimpleNamespace(fingerprint="")
        )

    def _train(self, student, start, examples, settings, deadline, checkpoint, out, done=0, rate=0):
        self.trainings.append((start and start.name, done, settings))
        (out / "adapter_model.safetensors").touch()
        return {"epochs": min(done + self.epochs_in_time, settings.epochs), "losses": [1.0]}
