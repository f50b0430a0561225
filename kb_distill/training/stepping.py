"""The student as it is trained, and the gradient of one step."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import AttentionInterface

from kb_distill.core.settings import Settings
from kb_distill.models.engine.transformers_network import load_network
from kb_distill.models.hardware import device, float_type, is_out_of_memory
from kb_distill.training.loss import distillation_loss
from kb_distill.training.packing import Pack, pack

LORA: dict[str, Any] = {"r": 16, "lora_alpha": 32, "target_modules": "all-linear"}
_PLAIN_ATTENTION = "kb_distill_products"


def shape_of(adapter: Path) -> dict[str, Any]:
    """The `LORA` that can take this adapter's weights."""
    config = json.loads((adapter / "adapter_config.json").read_bytes())
    return {name: config[name] for name in LORA}


def load_student(folder: Path, shape: Mapping[str, Any] = LORA) -> Any:
    """With a new adapter."""
    dtype = float_type()
    plain = device().type == "cpu" and dtype == torch.bfloat16
    network = load_network(folder, dtype, _PLAIN_ATTENTION if plain else "sdpa")
    return get_peft_model(network, LoraConfig(**shape, task_type="CAUSAL_LM")).to(device()).train()


class Stepper:
    def __init__(self, model: Any, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._parts = 1
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]

    def backward(self, examples: Sequence[Mapping[str, Any]]) -> float:
        """Sets the gradient, and returns the loss. Short of memory, it works in smaller parts."""
        while True:
            self._model.zero_grad()
            parts = [
                pack(examples[i :: self._parts]) for i in range(min(self._parts, len(examples)))
            ]
            total = sum(float(part.weights.sum()) for part in parts)
            try:
                return sum(self._accumulate(part, total) for part in parts)
            except RuntimeError as error:
                if not is_out_of_memory(error) or self._parts >= len(examples):
                    raise
                self._parts *= 2

    def _accumulate(self, part: Pack, total: float) -> float:
        loss = pack_loss(self._model, part, self._settings) * (float(part.weights.sum()) / total)
        loss.backward()
        return loss.item()


def pack_loss(model: Any, step: Pack, settings: Settings) -> Tensor:
    """The weighted mean over the answers' tokens. Logits are computed for no others."""
    dtype, step = model.dtype, Pack(*(tensor.to(model.device) for tensor in vars(step).values()))
    bias = torch.zeros_like(step.mask, dtype=dtype).masked_fill_(~step.mask, -torch.inf)
    with torch.autocast(model.device.type, dtype=torch.bfloat16, enabled=dtype == torch.bfloat16):
        logits = model(
            input_ids=step.tokens[None],
            position_ids=step.positions[None],
            attention_mask=bias[None, None],
            logits_to_keep=step.slots,
            use_cache=False,
        ).logits[0]
    losses = distillation_loss(
        logits.float(),
        step.labels,
        step.top_tokens,
        step.top_probs,
        step.has_soft,
        settings.temperature,
        settings.alpha,
    )
    return (losses * step.weights).sum() / step.weights.sum()


def _plain_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Two matrix products, which in bfloat16 on a CPU take half the time of the fused kernel."""
    heads, length = query.shape[1:3]
    scores = (query[0] * scaling).reshape(key.shape[1], -1, query.shape[3]) @ key[0].mT
    odds = (scores.view(heads, length, length) + bias[0]).softmax(-1)
    return (odds.view(scores.shape) @ value[0]).view(1, heads, length, -1).transpose(1, 2), None


AttentionInterface.register(_PLAIN_ATTENTION, _plain_attention)
