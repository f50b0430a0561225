"""Trains a LoRA adapter, within a deadline, and carries on from its checkpoint if there is one."""

import io
import math
import random
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file

from kb_distill.core.files import write_whole
from kb_distill.core.progress import say, stage
from kb_distill.core.settings import Settings
from kb_distill.models.hub import ModelRef
from kb_distill.store.versions import Training
from kb_distill.training import distributed
from kb_distill.training.packing import group
from kb_distill.training.stepping import LORA, Stepper, load_student, shape_of

LEARNING_RATE = 4e-4
_WARM_UP_STEPS, _WARM_UP_SHARE = 8, 0.03  # whichever is longer
_ENOUGH_STEPS = 150
_CHECKPOINT_SECONDS = 30


def learning_rate(*, from_starter: bool) -> float:
    """A few hundred pairs should adjust a starter, not overwrite it."""
    return LEARNING_RATE / 4 if from_starter else LEARNING_RATE


def train(
    student: ModelRef,
    start: Path | None,
    examples: Dataset,
    settings: Settings,
    deadline: float,
    checkpoint: Path,
    out: Path,
    passes: int = 1,
    most_steps: int | None = None,
    done: float = 0,
    rate: float = LEARNING_RATE,
    shape: Mapping[str, Any] = LORA,
) -> Training:
    """Trains a new adapter, or the one in `start`, writes it to `out`, and says what was done.

    The learning rate falls to zero with the steps or with the time, whichever runs out first, so a
    run that the deadline cuts short still ends annealed. `done` counts the epochs of such a run,
    when this one makes up the rest.
    """
    shape = shape_of(start) if start else shape
    distributed.enlist(student, shape, settings)
    torch.manual_seed(settings.seed)
    model = load_student(student.folder(), shape)
    stepper = Stepper(model, settings)
    if start:
        set_peft_model_state_dict(model, load_file(start / "adapter_model.safetensors"))
    optimiser = torch.optim.AdamW(stepper.weights, weight_decay=0.0, fused=True)
    rng = random.Random(settings.seed)
    keys, epochs = list(examples["group"]), settings.epochs * passes
    groups = [indices for _ in range(epochs) for indices in group(keys, rng)]
    skipped = min(round(len(groups) * done / epochs), len(groups) - 1)
    due = groups[skipped:][:most_steps]
    # A GPU is filled with passages only as far as that leaves enough steps to learn in.
    each = max(min(stepper.together, len(due) // distributed.size() // _ENOUGH_STEPS), 1)
    size = settings.batch or each * distributed.size()
    warm_up = max(_WARM_UP_STEPS * size, _WARM_UP_SHARE * len(due))  # packs

    losses: list[float] = []  # one a pack, so a checkpoint suits any number of processes
    progress = 0.0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        set_peft_model_state_dict(model, state["adapter"])
        optimiser.load_state_dict(state["optimiser"])
        losses, progress = state["losses"], state["progress"]
        say(f"Training continues from step {len(losses)}.")

    def save() -> None:
        adapter = get_peft_model_state_dict(model, save_embedding_layers=False)
        state = {"adapter": adapter, "optimiser": optimiser.state_dict()}
        # Through memory, since torch would turn a full disk's error into one that names no cause.
        torch.save(state | {"losses": losses, "progress": progress}, data := io.BytesIO())
        write_whole(checkpoint, data.getvalue())

    resumed_at, saved = progress, time.monotonic()
    with stage("Training", deadline) as bar:
        while progress < 1:
            warm = min(1.0, (len(losses) + size) / warm_up)
            optimiser.param_groups[0]["lr"] = rate * warm * (1 - progress)
            batch = [[examples[i] for i in pack] for pack in due[len(losses) : len(losses) + size]]
            losses += distributed.backward(stepper, batch)
            torch.nn.utils.clip_grad_norm_(stepper.weights, 1.0)
            optimiser.step()
            by_time = resumed_at + (1 - resumed_at) * bar.time_used
            progress = max(len(losses) / len(due), by_time)
            recent = sum(losses[-20:]) / len(losses[-20:])
            bar.advance((progress - resumed_at) / (1 - resumed_at), f"loss {recent:.2f}")
            if progress >= 1 or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                save()
                saved = time.monotonic()
    # By name, so that PEFT finds the base model on any machine.
    config = model.peft_config["default"]
    config.base_model_name_or_path, config.revision = student.name, student.revision
    try:
        model.save_pretrained(out, save_embedding_layers=False)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    (out / "README.md").unlink(missing_ok=True)  # PEFT's blank card, with the base model's folder
    shutil.copymode(out / "adapter_config.json", out / "adapter_model.safetensors")  # the umask's
    return {
        "examples": len(examples),
        "epochs": math.floor(100 * epochs * (skipped + len(losses)) / len(groups)) / 100,
        "alpha": settings.alpha,
        "temperature": settings.temperature,
        "losses": [round(loss, 4) for loss in losses],
    }
