"""Reads a model's weights by name."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from kb_distill.core.errors import KBError
from kb_distill.models.engine.int8 import weight_limit
from kb_distill.models.keeping import Tensors, kept, key_of

_LAYOUT = 1  # of converted weights; raising it makes every cached copy stale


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
        key = key_of(self._paths, _LAYOUT, weight_limit()) + self._adapter_digest
        return kept(cache, key, part, convert)


def _names(path: Path) -> list[str]:
    try:
        with safe_open(path, "pt") as file:
            return list(file.keys())
    except (OSError, SafetensorError) as error:
        raise KBError(f"Cannot read {path}: {error}. Restore it, or download it again.") from error
