"""Models that do as a test says, and a search that needs none."""

import math
import re
from dataclasses import replace

from kb_distill.answering.choosing import read, skim
from kb_distill.answering.evidence import gather
from kb_distill.answering.marking import Mark
from kb_distill.answering.reader import Proposal, Proposals
from kb_distill.answering.replying import compose, reply
from kb_distill.core.policy import POLICY
from kb_distill.documents.chunking import cut_chunks
from kb_distill.documents.markdown import read_markdown
from kb_distill.models.hub import ModelRef
from kb_distill.retrieval.encoders import titled
from kb_distill.retrieval.search import Hit
from kb_distill.store import StoredChunk
from kb_distill.store.versions import Calibration, Recipe, Version
from kb_distill.text.keywords import terms
from kb_distill.text.sentences import sentence_spans


class Proposing:
    """A reader with the same odds for its answers, whatever it is asked.

    It marks the sentences that hold `marked`.
    """

    def __init__(self, odds, silent=0.0, marked=None):
        self.answers = [Proposal(answer, math.log(p)) for answer, p in odds.items()]
        self.asked, self.silent, self.marked = 0, silent, marked

    def propose(self, question, chunk):
        self.asked += 1
        spans = sentence_spans(chunk.text) if self.marked else []
        marks = [Mark(a, b, float(self.marked in chunk.text[a:b])) for a, b in spans]
        return Proposals(self.answers, self.silent, marks)

    def skim(self, question, chunk):
        return replace(self.propose(question, chunk), answers=[])


class Dictating:
    """A writer that says its text, a few characters at a time."""

    words = 200

    def __init__(self, text, silent=0.0, finished=True, pause=lambda said: None):
        self.text, self.silent, self.finished, self.pause = text, silent, finished, pause

    def write(self, question, passages, most_doubt, listener):
        self.passages = passages
        for end in range(3, len(self.text) + 3, 3) if self.silent <= most_doubt else ():
            self.pause(self.text[:end])
            if not listener(self.text[:end], self.finished and end >= len(self.text)):
                break
        return self.silent


class Book:
    """Markdown, searched by shared terms. Relevance runs from -10 to 10, as a reranker's does."""

    def __init__(self, size=1000, **documents):
        cut = [
            (d, c) for d, text in documents.items() for c in cut_chunks(read_markdown(text), size)
        ]
        self.chunks = [
            StoredChunk(**vars(chunk), id=number, doc=f"{doc}.md", digest="")
            for number, (doc, chunk) in enumerate(cut)
        ]

    def search(self, query, k):
        asked = set(terms(query))

        def rate(texts):
            return [20 * len(asked & set(terms(text))) / max(len(asked), 1) - 10 for text in texts]

        scores, places = rate(map(titled, self.chunks)), dict(enumerate(self.chunks))
        return [
            Hit(self.chunks[i], scores[i], scores[i], rate, i, places)
            for i in sorted(places, key=lambda i: -scores[i])[:k]
        ]

    def ask(self, question, route="auto", gate=None, written=False, **models):
        """`models` are by role. Asking one that was not given fails the test."""
        policy = gate.policy if gate else POLICY
        evidence, self.emitted = gather(question, self.search, self.chunks, policy), []
        book = self

        class Models:
            def read(self, role):
                return read(models[role], question, evidence.hits, policy)

            def skim(self, role):
                return skim(models[role], evidence.extractor.asked, policy)

            def write(self, evidence, most_doubt):
                return compose(models["writer"], evidence, most_doubt, book.emitted.append)

        answer = reply(evidence, route, gate, Models(), written=written).answer
        assert "".join(part.text for part in answer.parts) == (answer.reply or "")
        return answer


def version(**fields):
    """A version's record, with only these fields filled in."""
    model, calibration = ModelRef("owner/model"), Calibration("pairs", 0)
    blank = Version(Recipe("", []), model, model, None, {}, None, calibration, POLICY, [], {}, None)
    return replace(blank, **fields)


def flat(text):
    return re.sub(r"\s+", " ", text)
