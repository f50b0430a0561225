"""The same work, done by kb-distill's own stages."""

import random
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from datasets import Dataset
from torch import Tensor

from kb_distill.core.settings import Settings
from kb_distill.models.engine.attention import KeyValueCache
from kb_distill.models.engine.int8 import Int8Linear, quantise
from kb_distill.models.hardware import batching
from kb_distill.models.language_model import Network, load_model
from kb_distill.store import StoredChunk
from kb_distill.teaching.backend import LocalBackend
from kb_distill.teaching.teacher import Order, Teacher
from kb_distill.text.prompting import Prompts
from kb_distill.training.packing import group
from kb_distill.training.stepping import Stepper, load_student


class _Counting:
    def __init__(self, network: Network) -> None:
        self._network, self.window, self.tokens = network, network.window, 0

    def __call__(self, tokens: Tensor, positions: Tensor, wanted: Tensor, cache: KeyValueCache):
        self.tokens += len(tokens)
        return self._network(tokens, positions, wanted, cache)


def label(teacher: Path, chunks: Sequence[StoredChunk], requests: int) -> tuple[int, int, float]:
    """Kept pairs, tokens computed, and seconds."""
    model = load_model(teacher)
    network, size = _Counting(model.network), batching(model.device).chunks
    labeller, started = (
        Teacher(LocalBackend(replace(model, network=network)), Prompts()),
        time.monotonic(),
    )
    orders = [Order(chunk, requests, 0) for chunk in chunks]
    batches = (labeller.label(orders[n : n + size], set()) for n in range(0, len(orders), size))
    kept = sum(len(labels.pairs) for batch in batches for labels in batch)
    return kept, network.tokens, time.monotonic() - started


def int8_operations_a_second() -> float:
    """Of one large product at 256 rows, the best of several."""
    linear, x = Int8Linear(*quantise(torch.randn(8192, 2048))), torch.randn(256, 2048)
    times = []
    for _ in range(20):
        started = time.monotonic()
        linear(x)
        times.append(time.monotonic() - started)
    return 2 * 256 * 2048 * 8192 / min(times)


def pairs_a_second(student: Path, examples: Dataset, steps: int) -> float:
    """Only rows with soft targets count as pairs, not distractors. The first step is not timed."""
    model = load_student(student)
    stepper = Stepper(model, Settings())
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
    ends, pairs = [], []
    for indices in group(list(examples["group"]), random.Random(0))[: steps + 1]:
        rows = [examples[index] for index in indices]
        stepper.backward([rows])
        optimiser.step()
        ends.append(time.monotonic())
        pairs.append(sum(any(row["top_probs"][0]) for row in rows))
    return sum(pairs[1:]) / (ends[-1] - ends[0])
