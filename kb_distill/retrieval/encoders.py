"""The two small models behind search: the embedder and the reranker."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

from kb_distill.documents.chunk import Chunk
from kb_distill.documents.sentences import sentence_spans
from kb_distill.errors import KBError
from kb_distill.models.hardware import has_int8
from kb_distill.models.hub import ModelRef
from kb_distill.models.int8 import quantise


def titled(chunk: Chunk) -> str:
    """A chunk as it is indexed: its heading often names what the text only refers to."""
    return f"{chunk.section}\n{chunk.text}" if chunk.section else chunk.text


class Embedder:
    def __init__(self, ref: ModelRef) -> None:
        self._model = _load(SentenceTransformer, ref)
        # The E5 family is trained with these prefixes, but does not declare them.
        is_e5 = "e5-" in ref.name.lower()
        self._query = {"prompt": "query: "} if is_e5 else {}
        self._passage = {"prompt": "passage: "} if is_e5 else {}

    def queries(self, queries: Sequence[str]) -> np.ndarray:
        """(queries, width) unit vectors."""
        return self._encode(self._model.encode_query, queries, self._query)

    def chunks(self, chunks: Sequence[Chunk]) -> list[np.ndarray]:
        """For each chunk, (1 + sentences, width) unit vectors: the whole, then each sentence."""
        texts, ends = [], []
        for chunk in chunks:
            heading = (chunk.section or "").rpartition(" > ")[2]
            texts.append(titled(chunk))
            texts += [f"{heading}\n{chunk.text[a:b]}" for a, b in sentence_spans(chunk.text)]
            ends.append(len(texts))
        return np.split(self._encode(self._model.encode_document, texts, self._passage), ends[:-1])

    @staticmethod
    def _encode(encode: Any, texts: Sequence[str], options: dict[str, str]) -> np.ndarray:
        return np.asarray(
            encode(list(texts), batch_size=8, normalize_embeddings=True, **options),
            dtype=np.float32,
        )


class Reranker:
    def __init__(self, ref: ModelRef) -> None:
        self._model = _load(CrossEncoder, ref)

    def relevance(self, query: str, chunks: Sequence[Chunk]) -> np.ndarray:
        """For each chunk, the log-odds that it answers the query."""
        pairs = [(query, titled(chunk)) for chunk in chunks]
        return np.asarray(
            self._model.predict(pairs, batch_size=2, activation_fn=torch.nn.Identity())
        )


def _load(kind: Any, ref: ModelRef) -> Any:
    try:
        model = kind(str(ref.folder()), device="cpu", local_files_only=True)
    except (OSError, ValueError) as error:
        raise KBError(
            f"Cannot load {ref.name}: {str(error).splitlines()[0]} "
            "Choose a model that sentence-transformers can load."
        ) from error
    # Other architectures may read their linear layers' weights, which quantising takes away.
    if has_int8() and model.transformers_model.config.model_type == "bert":
        quantise(model.transformers_model.base_model.encoder)
    return model
