"""A knowledge base's chunks and pairs as a model may learn them: with personal data replaced."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise

from kb_distill.core.chunk import Chunk
from kb_distill.privacy.masking import Masker
from kb_distill.store import Pair, Store, StoredChunk, chunk_digest


def masker_of(store: Store, chunks: Sequence[StoredChunk]) -> Masker:
    return Masker(store.state.secret, store.state.mask, _Surroundings(chunks).origin)


class _Surroundings:
    """What may label a chunk's values from outside it: its section, and its table's headings."""

    def __init__(self, chunks: Sequence[StoredChunk]) -> None:
        self._chunks = chunks

    def above(self, chunk: StoredChunk) -> str:
        return f"{chunk.section or ''}\n{self._headings.get(chunk.id, '')}"

    def origin(self, passage: Chunk) -> str:
        """A passage may be a few rows from each of several chunks."""
        lines = set(filter(str.strip, passage.text.split("\n")))
        own = (c for c in self._chunks if c.section == passage.section)
        return "\n\n".join(self.above(c) + c.text for c in own if lines & {*c.text.split("\n")})

    @cached_property
    def _headings(self) -> dict[int, str]:
        """Of each table that began in an earlier chunk. Chunking repeats only a first row."""
        from kb_distill.privacy.columns import open_headings  # which `ask` seldom needs

        found: dict[int, str] = {}
        for before, chunk in pairwise(self._chunks):
            if (before.doc, before.section) == (chunk.doc, chunk.section):
                found[chunk.id] = open_headings(found.get(before.id, "") + before.text)
        return found


class MaskedCorpus:
    def __init__(self, store: Store) -> None:
        self._store, chunks = store, store.chunks()
        self._originals = {chunk.id: chunk for chunk in chunks}
        self._above = _Surroundings(chunks).above
        self.masker = masker_of(store, chunks)
        self.chunk, self.look_alikes = cache(self._chunk), store.look_alikes

    def pairs(self, *, soft_targets: bool = False) -> list[Pair]:
        """The teacher writes from masked text, so it is mostly people's pairs that change here."""
        return [self.pair(pair) for pair in self._store.pairs(soft_targets=soft_targets)]

    def of_document(self, name: str) -> list[StoredChunk]:
        """Its chunks, unmasked."""
        return [chunk for chunk in self._originals.values() if chunk.doc == name]

    def _chunk(self, number: int) -> StoredChunk:
        """Its `digest` is that of the masked text."""
        chunk = self._originals[number]
        section = chunk.section and self.masker.mask(chunk.section)
        text = self.masker.mask(chunk.text, above=self._above(chunk))
        masked = replace(chunk, text=text, section=section)
        return replace(masked, digest=chunk_digest(masked))

    def pair(self, pair: Pair) -> Pair:
        original, masked = self._originals[pair.chunk], self.chunk(pair.chunk)
        keep = f"{masked.section or ''}\n{masked.text}"
        source = self._above(original) + original.text
        question, answer = (self.masker.mask(t, keep, source) for t in (pair.question, pair.answer))
        soft_targets = pair.soft_targets if answer == pair.answer else b""
        return replace(pair, question=question, answer=answer, soft_targets=soft_targets)
