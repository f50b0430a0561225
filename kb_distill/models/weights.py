"""Reads a model's weights by name, and keeps what was converted from them."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from kb_distill.errors import KBError
from kb_distill.models.int8 import weight_limit

Tensors = dict[str, Tensor]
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

    def __getitem__(self, name: str) -> Tensor:
        """Maps the file anew for each weight, so that its pages are let go of with the tensor."""
        with safe_open(self._homes[name], "pt") as file:
            weight = file.get_tensor(name)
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
            return load_file(path)
        tensors = convert()
        # A cache that cannot be written costs only the time to convert again.
        with suppress(OSError, SafetensorError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                save_file(tensors, Path(scratch, part))
                Path(scratch, part).replace(path)
        return tensors


def _names(path: Path) -> list[str]:
    try:
        with safe_open(path, "pt") as file:
            return list(file.keys())
    except (OSError, SafetensorError) as error:
        raise KBError(f"Cannot read {path}: {error}. Restore it, or download it again.") from error
