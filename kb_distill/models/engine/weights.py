"""Reads a model's weights by name, and keeps what was converted from them."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from kb_distill.core.errors import KBError
from kb_distill.models.engine.int8 import weight_limit

Tensors = dict[str, Tensor]
_SUM = "checksum"
_LAYOUT = 1  # of converted weights; raising it makes every cached copy stale


def shared_cache() -> Path:
    """For models that hold nothing of the user's documents. It may be deleted at any time."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kb-distill"


class Weights:
    """The safetensors files in a folder, with a PEFT LoRA adapter merged into what is read."""

    def __init__(self, folder: Path, adapter: Path | None = None) -> None:
        self._paths = sorted(folder.glob("model*.safetensors"))
        self._homes = {name: path for path in self._paths for name in _names(path)}
        self._adapter: Tensors = {}
        self._adapter_digest = b""  # of its content, since its folder gets renamed and copied
        if adapter:
            path = adapter / "adapter_model.safetensors"
            self._adapter = load_file(path) if _names(path) else {}
            self._adapter_digest = hashlib.sha256(path.read_bytes()).digest()
            config = json.loads((adapter / "adapter_config.json").read_text(encoding="utf-8"))
            self._strength = config["lora_alpha"] / config["r"]

    def __contains__(self, name: str) -> bool:
        return name in self._homes

    def merge_into(self, network: nn.Module) -> None:
        """Gives one of transformers' networks the weights that the adapter changes."""
        adapted = {
            key.removeprefix("base_model.model.").partition(".lora_")[0] for key in self._adapter
        }
        for name in adapted:
            weight = network.get_parameter(f"{name}.weight")
            weight.data = self.merged(f"{name}.weight", weight.data)

    def __getitem__(self, name: str) -> Tensor:
        """Maps the file anew for each weight, so that its pages are let go of with the tensor."""
        with safe_open(self._homes[name], "pt") as file:
            return self.merged(name, file.get_tensor(name))

    def merged(self, name: str, weight: Tensor) -> Tensor:
        lora = f"base_model.model.{name.removesuffix('.weight')}.lora_{{}}.weight".format
        if lora("A") not in self._adapter:
            return weight
        up, down = self._adapter[lora("B")].float(), self._adapter[lora("A")].float()
        return weight.float().addmm(up, down, alpha=self._strength)

    def converted(self, cache: Path, part: str, convert: Callable[[], Tensors]) -> Tensors:
        """What `convert` makes of these weights, from `cache` if it was made before."""
        files = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in self._paths]
        key = json.dumps([_LAYOUT, weight_limit(), files]).encode() + self._adapter_digest
        path = cache / hashlib.sha256(key).hexdigest()[:16] / f"{part}.safetensors"
        with suppress(OSError, SafetensorError):
            tensors = load_file(path)
            if (stated := tensors.pop(_SUM, None)) is not None and stated == _checksum(tensors):
                return tensors
        tensors = convert()
        # A cache that cannot be written costs only the time to convert again.
        with suppress(OSError, SafetensorError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                # Not `save_file`, which gives a file to its owner alone whatever the umask.
                Path(scratch, part).write_bytes(save(tensors | {_SUM: _checksum(tensors)}))
                Path(scratch, part).replace(path)
        return tensors


def _checksum(tensors: Tensors) -> Tensor:
    """Their bytes, added up eight at a time. It notices damage at the speed of memory."""
    total = torch.zeros((), dtype=torch.int64)
    for tensor in tensors.values():
        data = tensor.flatten().view(torch.uint8).numpy()
        whole = len(data) // 8 * 8
        total += torch.tensor(data[:whole].view("<i8").sum()) + int(data[whole:].sum())
    return total


def _names(path: Path) -> list[str]:
    try:
        with safe_open(path, "pt") as file:
            return list(file.keys())
    except (OSError, SafetensorError) as error:
        raise KBError(f"Cannot read {path}: {error}. Restore it, or download it again.") from error
