"""The two small models behind search: the embedder and the reranker.

Plain BERT models run on our own `Encoder`. sentence-transformers runs the rest, and all on a GPU.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.models.engine.encoder import Encoder, can_encode
from kb_distill.models.engine.weights import Weights
from kb_distill.models.hardware import device
from kb_distill.models.hub import ModelRef
from kb_distill.text.sentences import sentence_spans

_WINDOW = 512  # tokens
# The cut-offs for declining are on the English reranker's scale, so only two are known: by their
# kind, layers and width, which also tell a copy in a folder. Each has its factor and offset.
_RELEVANCE_SCALES: dict[object, tuple[float, float]] = {
    ("bert", 6, 384): (1.0, 0.0),
    ("xlm-roberta", 12, 384): (1.4, 2.0),
}


def relevance_scale(ref: ModelRef) -> tuple[float, float]:
    config = _config(ref.folder() / "config.json")
    shape = tuple(map(config.get, ("model_type", "num_hidden_layers", "hidden_size")))
    if shape not in _RELEVANCE_SCALES or "SequenceClassification" not in str(config):
        raise KBError(
            f"{ref.name} is not a copy of a default reranker, on whose scores the rules for "
            "declining rest. Give the folder of cross-encoder/ms-marco-MiniLM-L6-v2 or, for other "
            "languages than English, of cross-encoder/mmarco-mMiniLMv2-L12-H384-v1."
        )
    return _RELEVANCE_SCALES[shape]


def titled(chunk: Chunk) -> str:
    """A chunk as it is indexed: its heading often names what the text only refers to."""
    return f"{chunk.section}\n{chunk.text}" if chunk.section else chunk.text


class Embedder:
    def __init__(self, ref: ModelRef) -> None:
        folder = ref.folder()
        prompts = _config(folder / "config_sentence_transformers.json").get("prompts") or {}
        if "e5-" in ref.name.lower():  # trained with these prefixes, but does not declare them
            prompts = {"query": "query: ", "document": "passage: "}
        self.query_prefix = prompts.get("query") or ""
        self._passage = prompts.get("document") or prompts.get("passage") or ""
        self._lean = _lean_encoder(folder) if _averages_tokens(folder) else None
        if self._lean is None:
            self._model = plain_embedder(ref)

    def fits(self, chunk: Chunk) -> bool:
        """Whether the model reads the chunk to its end."""
        text = self._passage + titled(chunk)
        if self._lean:
            return not self._lean[1].encode(text).overflowing
        tokens = self._model.tokenizer(text, verbose=False)["input_ids"]
        return len(tokens) <= self._model.max_seq_length

    def queries(self, queries: Sequence[str]) -> np.ndarray:
        """(queries, width) unit vectors."""
        return self.encode(self.query_prefix, queries)

    def chunks(self, chunks: Sequence[Chunk]) -> list[np.ndarray]:
        """For each chunk, (1 + sentences, width) unit vectors: the whole, then each sentence."""
        texts, ends = [], []
        for chunk in chunks:
            heading = (chunk.section or "").rpartition(" > ")[2]
            texts.append(titled(chunk))
            texts += [f"{heading}\n{chunk.text[a:b]}" for a, b in sentence_spans(chunk.text)]
            ends.append(len(texts))
        return np.split(self.encode(self._passage, texts), ends[:-1])

    def encode(self, prefix: str, texts: Sequence[str]) -> np.ndarray:
        if self._lean is None:
            vectors = self._model.encode(list(texts), prompt=prefix, convert_to_tensor=True)
        else:
            encoder, tokenizer = self._lean
            states = encoder.states([tokenizer.encode((prefix + text).strip()) for text in texts])
            vectors = torch.stack([state.mean(0) for state in states])
        return torch.nn.functional.normalize(vectors.float()).cpu().numpy()


class Reranker:
    def __init__(self, ref: ModelRef) -> None:
        self._scale, self._offset = relevance_scale(ref)
        self._lean = _lean_encoder(ref.folder())
        if self._lean is None:
            self._model = _load("CrossEncoder", ref)

    def relevance(self, query: str, texts: Sequence[str]) -> np.ndarray:
        """For each text, the log-odds that it answers the query."""
        if self._lean is None:
            pairs = [(query, text) for text in texts]
            odds = np.asarray(self._model.predict(pairs, activation_fn=torch.nn.Identity()))
        else:
            encoder, tokenizer = self._lean
            odds = encoder.classify([tokenizer.encode(query, text) for text in texts]).numpy()
        return self._scale * odds + self._offset


def _lean_encoder(folder: Path) -> tuple[Encoder, Tokenizer] | None:
    config, vocabulary = _config(folder / "config.json"), folder / "tokenizer.json"
    if device().type != "cpu" or not can_encode(config) or not vocabulary.exists():
        return None
    encoder, tokenizer = Encoder(config, Weights(folder)), Tokenizer.from_file(str(vocabulary))
    tokenizer.no_padding()
    tokenizer.enable_truncation(min(encoder.window, _WINDOW))
    return encoder, tokenizer


def _averages_tokens(folder: Path) -> bool:
    """Whether the embedding is the mean of the last layer, and nothing more."""
    steps = {module["type"].rpartition(".")[2] for module in _config(folder / "modules.json")}
    pooling = _config(folder / "1_Pooling/config.json")
    modes = [name for name, on in pooling.items() if name.startswith("pooling_mode") and on]
    return (
        steps - {"Normalize"} == {"Transformer", "Pooling"}
        and (modes == ["pooling_mode_mean_tokens"] or pooling.get("pooling_mode") == "mean")
        and pooling.get("include_prompt", True)
        and not _config(folder / "sentence_bert_config.json").get("do_lower_case")
    )


def _config(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def plain_embedder(ref: ModelRef) -> Any:
    """As `Encoder` does, it reads as far as the model can, whatever length it was tuned on."""
    model, config = _load("SentenceTransformer", ref), _config(ref.folder() / "config.json")
    if config.get("model_type") == "bert":
        model.max_seq_length = min(config["max_position_embeddings"], _WINDOW)
    return model


def _load(kind: str, ref: ModelRef) -> Any:
    import sentence_transformers
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        return getattr(sentence_transformers, kind)(
            str(ref.folder()), device=str(device()), local_files_only=True
        )
    except (OSError, ValueError) as error:
        raise KBError(
            f"Cannot load {ref.name}: {str(error).splitlines()[0]} "
            "Choose a model that sentence-transformers can load."
        ) from error
