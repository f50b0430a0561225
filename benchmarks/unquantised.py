"""The slow path: the same weights and search, in float32 on transformers' own model code."""

from pathlib import Path
from unittest.mock import patch

import torch
from figures import Records

from kb_distill import KnowledgeBase
from kb_distill.models import hardware, language_model
from kb_distill.models.engine import attention, transformers_network
from kb_distill.retrieval import encoders


def unquantised_answers(folder: Path, questions: Records, route: str) -> Records:
    network = transformers_network.TransformersNetwork
    with (
        patch.object(language_model, "can_decode", lambda _: False),
        patch.object(encoders, "can_encode", lambda _: False),
        patch.object(attention, "float_type", lambda where: torch.float32),
        patch.object(
            hardware, "ON_CPU", hardware.Batching(free_rows=0)
        ),  # no prompt-lookup decoding
        patch.multiple(
            transformers_network,
            float_type=lambda where: torch.float32,
            TransformersNetwork=lambda *paths, int8: network(*paths, int8=False),
        ),
    ):
        kb = KnowledgeBase(folder)
        return [{"answer": kb.ask(q["question"], route).answer} for q in questions]
