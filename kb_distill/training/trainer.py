"""Trains a LoRA adapter, within a deadline, and carries on from its checkpoint if there is one."""

import random
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file
from torch import Tensor

from kb_distill.models.hardware import float_type
from kb_distill.models.transformers_network import load_network
from kb_distill.progress import say, stage
from kb_distill.settings import Settings
from kb_distill.training.loss import distillation_loss
from kb_distill.training.packing import Pack, group, pack

RANK = 16
LEARNING_RATE = 4e-4
_WARM_UP_STEPS = 8
_CHECKPOINT_SECONDS = 30


def train(
    student: Path,
    start: Path | None,
    examples: Dataset,
    settings: Settings,
    deadline: float,
    checkpoint: Path,
    out: Path,
    passes: int = 1,
) -> dict[str, Any]:
    """Trains a new adapter, or the one in `start`, writes it to `out`, and says what was done.

    The learning rate falls to zero with the steps or with the time, whichever runs out first, so a
    run that the deadline cuts short still ends annealed.
    """
    torch.manual_seed(settings.seed)
    lora = LoraConfig(
        r=RANK, lora_alpha=2 * RANK, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    model = get_peft_model(load_network(student, float_type(), "sdpa"), lora).train()
    if start:
        set_peft_model_state_dict(model, load_file(start / "adapter_model.safetensors"))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, weight_decay=0.0, fused=True)
    rng = random.Random(settings.seed)
    keys, epochs = list(examples["group"]), settings.epochs * passes
    groups = [indices for _ in range(epochs) for indices in group(keys, rng)]

    losses: list[float] = []
    progress = 0.0
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        set_peft_model_state_dict(model, state["adapter"])
        optimiser.load_state_dict(state["optimiser"])
        losses, progress = state["losses"], state["progress"]
        say(f"Training continues from step {len(losses)}.")

    def save() -> None:
        adapter = get_peft_model_state_dict(model, save_embedding_layers=False)
        state = {"adapter": adapter, "optimiser": optimiser.state_dict()}
        partial = checkpoint.with_suffix(".partial")
        with partial.open("wb") as file:
            torch.save(state | {"losses": losses, "progress": progress}, file)
        partial.replace(checkpoint)

    resumed_at, saved = progress, time.monotonic()
    with stage("Training", deadline) as bar:
        while progress < 1:
            warm = min(1.0, (len(losses) + 1) / _WARM_UP_STEPS)
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * warm * (1 - progress)
            loss = pack_loss(model, pack([examples[i] for i in groups[len(losses)]]), settings)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            losses.append(loss.item())
            by_time = resumed_at + (1 - resumed_at) * bar.time_used
            progress = max(len(losses) / len(groups), by_time)
            recent = sum(losses[-20:]) / len(losses[-20:])
            bar.advance((progress - resumed_at) / (1 - resumed_at), f"loss {recent:.2f}")
            if progress >= 1 or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                save()
                saved = time.monotonic()
    model.save_pretrained(out, save_embedding_layers=False)
    return {
        "examples": len(examples),
        "epochs": round(epochs * len(losses) / len(groups), 2),
        "alpha": settings.alpha,
        "temperature": settings.temperature,
        "losses": [round(loss, 4) for loss in losses],
    }


def pack_loss(model: Any, step: Pack, settings: Settings) -> Tensor:
    """The weighted mean over the answers' tokens. Logits are computed for no others."""
    dtype = model.dtype
    bias = torch.zeros_like(step.mask, dtype=dtype).masked_fill_(~step.mask, -torch.inf)
    with torch.autocast("cpu", dtype=torch.bfloat16, enabled=dtype == torch.bfloat16):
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
