"""Choose where the nets run."""

import torch

from mnist_core.errors import DataError


def pick_device(choice: str) -> torch.device:
    """Turn auto, cpu or cuda into a device, set up so that a seed gives the same run each time."""
    if choice == "cpu" or (choice == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise DataError(
            "PyTorch finds no CUDA GPU. Pass --device cpu, or install a driver and a CUDA build."
        )
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
