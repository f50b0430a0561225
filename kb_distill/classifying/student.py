"""Distils soft labels into a sentence-transformers model with a linear head."""

import hashlib
import io
import math
import random
import time
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from kb_distill.classifying.spreading import regression
from kb_distill.core.files import write_whole
from kb_distill.core.progress import say, stage
from kb_distill.models.hub import ModelRef
from kb_distill.retrieval.encoders import plain_embedder
from mnist_core.loss import distillation_loss

_BATCH, _FEWEST_STEPS, _WARM_UP = 32, 60, 0.05
_RATE, _RATE_OF_HEAD = 2e-4, 1e-2
_TEMPERATURE, _ALPHA = 1.0, 0.7
_ANCHOR = 0.3  # holds a text near its first vector, so that unlike texts stay far from every label
_EXAMPLES_SHARE = 0.25  # of an epoch, at most, in which they are repeated
_CHECKPOINT_SECONDS = 30


class Student:
    """`texts` and their first `vectors` are fixed. Each call of `learn` goes on from the last."""

    def __init__(
        self, ref: ModelRef, prefix: str, texts: Sequence[str], vectors: Tensor, work: Path
    ) -> None:
        self.model, self.head = plain_embedder(ref), torch.empty(0)
        self._prefix, self._texts, self._vectors, self._work = prefix, texts, vectors, work
        self._history = hashlib.sha256(repr((ref.key, texts)).encode())
        # Their gradient is a third of a step's time, and would move only the words that it meets.
        self.model[0].auto_model.get_input_embeddings().requires_grad_(False)

    def learn(self, rows: list[int], known: list[int], beliefs: Tensor, deadline: float) -> None:
        """One epoch over these rows. The rate ends at zero even if the deadline cuts it short."""
        if not len(self.head):
            first = regression(self._vectors[rows], beliefs[rows], slack=3e4 / len(rows))
            self.head = first.to(self.model.device).requires_grad_()
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        optimiser = torch.optim.AdamW([{"params": weights}, {"params": [self.head]}], fused=True)
        batches, progress, step = self._batches(rows, known), 0.0, 0
        self._history.update(repr((rows, beliefs.argmax(1).tolist())).encode())
        checkpoint = self._work / f"{self._history.hexdigest()[:16]}.pt"
        if checkpoint.exists():
            state = torch.load(checkpoint, map_location=self.model.device, weights_only=True)
            for weight, saved in zip([*weights, self.head], state["weights"], strict=True):
                weight.data.copy_(saved)
            optimiser.load_state_dict(state["optimiser"])
            progress, step = state["progress"], state["step"]
            say(f"Training continues from step {step}.")

        resumed_at, saved_at = progress, time.monotonic()
        self.model.train()
        with stage("Training", deadline) as bar:
            while progress < 1:
                for group, rate in zip(optimiser.param_groups, (_RATE, _RATE_OF_HEAD), strict=True):
                    group["lr"] = rate * min((progress + 0.01) / _WARM_UP, 1 - progress)
                optimiser.zero_grad()
                torch.manual_seed(step)
                self._loss(batches[step], beliefs).backward()
                optimiser.step()
                step += 1
                progress = max(step / len(batches), resumed_at + (1 - resumed_at) * bar.time_used)
                bar.advance((progress - resumed_at) / (1 - resumed_at))
                if progress >= 1 or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                    state = {"weights": [*weights, self.head], "optimiser": optimiser.state_dict()}
                    torch.save(state | {"progress": progress, "step": step}, data := io.BytesIO())
                    write_whole(checkpoint, data.getvalue())
                    saved_at = time.monotonic()

    def _batches(self, rows: list[int], known: list[int]) -> list[list[int]]:
        """Texts of like length go together, so that little is padding."""
        repeats = min(3, int(_EXAMPLES_SHARE * len(rows) / max(len(known), 1)))
        shown, rng = rows + known * repeats, random.Random(0)
        batches = []
        for _ in range(math.ceil(_FEWEST_STEPS * _BATCH / len(shown))):
            shown.sort(key=lambda row: len(self._texts[row]) * rng.uniform(0.9, 1.1))
            batches += [shown[start : start + _BATCH] for start in range(0, len(shown), _BATCH)]
        rng.shuffle(batches)
        return batches

    def _loss(self, batch: list[int], beliefs: Tensor) -> Tensor:
        where = self.model.device
        features = self.model.preprocess([self._texts[row] for row in batch], prompt=self._prefix)
        features = {k: v.to(where) if isinstance(v, Tensor) else v for k, v in features.items()}
        vectors = F.normalize(self.model(features)["sentence_embedding"].float())
        logits, soft = vectors @ self.head.T, beliefs[batch].to(where).clamp_min(1e-9).log()
        drift = 1 - (vectors * self._vectors[batch].to(where)).sum(1).mean()
        return (
            distillation_loss(logits, soft, soft.argmax(1), _TEMPERATURE, _ALPHA) + _ANCHOR * drift
        )
