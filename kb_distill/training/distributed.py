"""Data-parallel training, among the processes that `accelerate launch` starts.

The first process runs the whole ingest, and alone has the store, the optimiser and the clock. The
others wait to be told a student, and then give the gradients of their share of each batch.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import psutil
import torch
import torch.distributed as dist
from accelerate import PartialState
from torch import Tensor

from kb_distill.core.settings import Settings
from kb_distill.models.hardware import device
from kb_distill.models.hub import ModelRef
from kb_distill.training.packing import weight_of
from kb_distill.training.stepping import Batch, Stepper, load_student

_PATIENCE = timedelta(days=60)  # the others wait for as long as labelling takes


@dataclass
class _Team:
    size: int = 1
    rank: int = 0
    threads: int = 1  # of each process, in a step
    orders: Any = None  # a group on the CPU, where waiting costs nothing


_team = _Team()


def size() -> int:
    return _team.size


def run(lead: Callable[[], None], threads: int | None = None) -> None:
    """Calls `lead` in the first process, and makes the others its helpers until it returns.

    The launcher leaves each process one thread. The first takes every core while it works alone.
    """
    with _joined():
        cores, here = _cores(), int(os.environ.get("LOCAL_WORLD_SIZE") or _team.size)
        _team.threads = threads or max(cores // here, 1)
        torch.set_num_threads(threads or cores)
        if _team.rank:
            _help()
            return
        lead()
        _tell(None)  # after a failure, it is the launcher that stops them


def enlist(student: ModelRef, shape: Mapping[str, Any], settings: Settings) -> None:
    """Has the others load the student that is about to be trained."""
    _tell((student, shape, replace(settings, password=None)))


def backward(stepper: Stepper, batch: Batch) -> list[float]:
    """Sets the mean gradient over the examples, and returns the loss of each pack."""
    total = sum(weight_of(example) for examples in batch for example in examples)
    if _team.size == 1:
        own = stepper.backward(batch)
        torch._foreach_div_([weight.grad for weight in stepper.weights], total)
        return own
    _tell(list(batch))
    gradient, losses = _share(stepper, batch)
    for weight, part in zip(stepper.weights, _split(gradient, stepper.weights), strict=True):
        weight.grad = part / total
    return losses.tolist()


@contextmanager
def _joined() -> Iterator[None]:
    global _team
    state = PartialState(cpu=device().type != "cuda")
    orders = dist.new_group(backend="gloo", timeout=_PATIENCE)
    _team = _Team(state.num_processes, state.process_index, orders=orders)
    try:
        yield
        state.destroy_process_group()
    finally:
        _team = _Team()


def _cores() -> int:
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else None
    return min(filter(None, [psutil.cpu_count(logical=False), allowed]), default=1)


def _help() -> None:
    while (order := _tell(None)) is not None:
        if isinstance(order, tuple):
            student, shape, settings = order
            stepper = Stepper(load_student(student.folder(), shape), settings)
        else:
            _share(stepper, order)


def _tell(order: Any) -> Any:
    """Every process gets the first one's `order`."""
    box = [order]
    if _team.size > 1:
        dist.broadcast_object_list(box, src=0, group=_team.orders)
    return box[0]


def _share(stepper: Stepper, batch: Batch) -> tuple[Tensor, Tensor]:
    """This process's part of a step. The first gets the summed gradient, and every loss."""
    weights, alone = stepper.weights, torch.get_num_threads()
    with torch.no_grad():
        dist.broadcast(flat := _flat(weights), src=0)
        for weight, part in zip(weights, _split(flat, weights), strict=True):
            weight.copy_(part)
    count = len(flat)
    totals = flat.new_zeros(count + len(batch))
    if own := batch[_team.rank :: _team.size]:
        torch.set_num_threads(_team.threads)
        totals[count + _team.rank :: _team.size] = totals.new_tensor(stepper.backward(own))
        torch.set_num_threads(alone)
        totals[:count] = _flat([weight.grad for weight in weights])
    dist.reduce(totals, dst=0)
    return totals[:count], totals[count:]


def _flat(tensors: Sequence[Any]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _split(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    parts = flat.split([tensor.numel() for tensor in like])
    return [part.view_as(tensor) for part, tensor in zip(parts, like, strict=True)]
