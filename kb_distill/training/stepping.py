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
from kb_distill.models.hardware import CPU, batching, device_for, float_type, is_out_of_memory
from kb_distill.training.loss import distillation_loss
from kb_distill.training.packing import Pack, pack, weight_of

LORA: dict[str, Any] = {"r": 16, "lora_alpha": 32, "target_modules": "all-linear"}
Example = Mapping[str, Any]
Batch = Sequence[Sequence[Example]]  # the examples of each passage
_PLAIN_ATTENTION = "kb_distill_products"


def shape_of(adapter: Path) -> dict[str, Any]:
    """The `LORA` that can take this adapter's weights."""
    config = json.loads((adapter / "adapter_config.json").read_bytes())
    return {name: config[name] for name in LORA}


def load_student(folder: Path, shape: Mapping[str, Any] = LORA) -> Any:
    """With a new adapter."""
    dtype = float_type(where := device_for(folder))
    plain = where == CPU and dtype == torch.bfloat16
    network = load_network(folder, dtype, _PLAIN_ATTENTION if plain else "sdpa")
    return get_peft_model(network, LoraConfig(**shape, task_type="CAUSAL_LM")).to(where).train()


class Stepper:
    def __init__(self, model: Any, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self.together, self._parts = batching(model.device).packs, 1
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]

    def backward(self, batch: Batch) -> list[float]:
        """Sets the weighted sum of the examples' gradients, and returns each passage's mean loss.

        Short of memory, it reads fewer passages together, and then each in parts.
        """
        while True:
            self._model.zero_grad()
            try:
                starts = range(0, len(batch), self.together)
                return [x for i in starts for x in self._accumulate(batch[i : i + self.together])]
            except RuntimeError as error:
                alone = min(self.together, len(batch)) == 1
                if not is_out_of_memory(error) or (alone and self._parts >= max(map(len, batch))):
                    raise
                self.together = max(self.together // 2, 1)
                self._parts *= 2 if alone else 1

    def _accumulate(self, batch: Batch) -> list[float]:
        rows = [(owner, example) for owner, examples in enumerate(batch) for example in examples]
        totals = torch.tensor([sum(map(weight_of, examples)) for examples in batch])
        losses = torch.zeros(len(batch))
        for part in (rows[i :: self._parts] for i in range(min(self._parts, len(rows)))):
            step = pack([example for _, example in part], self._model.device)
            weighted = weighted_losses(self._model, step, self._settings)
            weighted.sum().backward()
            owners = torch.tensor([owner for owner, example in part for _ in example["target"]])
            losses.index_add_(0, owners, weighted.detach().cpu())
        return (losses / totals).tolist()


def weighted_losses(model: Any, step: Pack, settings: Settings) -> Tensor:
    """(n,) for the answers' tokens, each times its weight. Logits are computed for no others."""
    dtype = model.dtype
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
    return losses * step.weights


def _plain_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Two matrix products, which in bfloat16 on a CPU take half the time of the fused kernel."""
    heads, length = query.shape[1:3]
    scores = (query[0] * scaling).reshape(key.shape[1], -1, query.shape[3]) @ key[0].mT
    odds = (scores.view(heads, length, length) + bias[0]).softmax(-1)
    return (odds.view(scores.shape) @ value[0]).view(1, heads, length, -1).transpose(1, 2), None


AttentionInterface.register(_PLAIN_ATTENTION, _plain_attention)
