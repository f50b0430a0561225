"""Save a net as a plain state dict, and tell from a state dict which net it is."""

import io
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from mnist_core import DataError
from mnist_core.nets import DenseNet, ExitNet, FeatureNet, StudentNet, TeacherNet, quantise

_REMEDY = "Pass a .pt file that a mnist-core experiment saved, such as student_distill.pt."

# Each takes the number of classes and the width of the first layer.
_BUILDERS: list[Callable[[int, int], nn.Module]] = [
    lambda classes, _: TeacherNet(classes),
    StudentNet,
    lambda classes, channels: quantise(StudentNet(classes, channels)),
    DenseNet,
    lambda classes, _: ExitNet(classes),
    lambda classes, _: FeatureNet(classes),
]


def serialise(net: nn.Module) -> bytes:
    """Return the content of `net`'s checkpoint, which loads on a machine with no GPU."""
    buffer = io.BytesIO()
    torch.save({key: value.cpu() for key, value in net.state_dict().items()}, buffer)
    return buffer.getvalue()


def load_net(path: Path, classes: int) -> nn.Module:
    """Return the net saved at `path`, on the CPU and in eval mode."""
    state = _read_state(path)
    weights = [value for key, value in state.items() if key.endswith("weight") and value.dim() > 1]
    for build in _BUILDERS if weights else []:
        sizes = len(weights[-1]), len(weights[0])
        # Shapes without storage, since a stranger's sizes could ask for any amount of it.
        with torch.device("meta"):
            if _layout(build(*sizes).state_dict()) != _layout(state):
                continue
        if sizes[0] != classes:
            raise DataError(
                f"{path} knows {sizes[0]} classes, but the data has {classes}. "
                "Pass --data the data set that it was trained on."
            )
        net = build(*sizes)
        net.load_state_dict(state)
        return net.eval()
    raise DataError(f"{path} holds the weights of a net that mnist-core does not have. {_REMEDY}")


def count_weights(net: nn.Module) -> int:
    return sum(value.numel() for value in net.state_dict().values())


def _read_state(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise DataError(f"{path} is not a file. {_REMEDY}")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    # The unpickler raises whatever the bytes lead it to.
    except Exception as error:
        raise DataError(
            f"{path} is unreadable, cut short or not a state dict. {_REMEDY}"
        ) from error
    if not isinstance(state, dict) or not all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in state.items()
    ):
        raise DataError(f"{path} is not a state dict. {_REMEDY}")
    if not all(value.isfinite().all() for value in state.values()):
        raise DataError(f"{path} has weights that are not finite. Train the net again.")
    return state


def _layout(state: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in state.items()}
