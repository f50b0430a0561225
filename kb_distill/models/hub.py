"""Finds models on disk, and downloads those that are missing. The only use of the network."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub  # which loads its client only when it is called
from huggingface_hub import constants

from kb_distill.core.errors import KBError, UnfitModel
from kb_distill.core.progress import say

# For a slow mirror, people set a timeout of decades, which overflows in the hub's HTTP client.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)

# Repositories often hold the same weights in several formats, and only one is wanted.
_WANTED = [
    "*.json",
    "*.txt",
    "*.jinja",
    "*.model",
    "model*.safetensors",
    "*/model.safetensors",
]
_UNWANTED = ["onnx/*", "openvino/*", "runs/*"]
_STATEFUL = re.compile(
    r'"(?:linear_attention|conv|mamba|conv_L_cache|\w*conv_kernel\w*|mamba_d_conv)"'
)


@dataclass(frozen=True)
class ModelRef:
    """A hub name (pinned to a commit once fetched), a folder's absolute path, or a served model."""

    name: str
    revision: str | None = None
    url: str | None = None

    @property
    def key(self) -> str:
        if self.url:  # the same model at another address gives the same pairs
            return f"{self.name}@server"
        return f"{self.name}@{self.revision}" if self.revision else self.name

    def folder(self) -> Path:
        return _fetch([self])[0]


def pin(refs: Sequence[ModelRef]) -> list[ModelRef]:
    """Makes sure that the models are on disk, and names exactly what is there."""
    return [
        ModelRef(str(folder)) if Path(ref.name).is_dir() else ModelRef(ref.name, folder.name)
        for ref, folder in zip(refs, _fetch(refs), strict=True)
    ]


def require_plain_attention(ref: ModelRef) -> None:
    """From its config alone, before any download. `pin` reports a model that cannot be reached."""
    try:
        folder = on_disk(ref)
        path = (
            folder / "config.json"
            if folder
            else huggingface_hub.hf_hub_download(ref.name, "config.json", revision=ref.revision)
        )
        config = Path(path).read_text(encoding="utf-8")
    except Exception:
        return
    if _STATEFUL.search(config):
        raise not_plain(ref.name)


def not_plain(name: str) -> KBError:
    return UnfitModel(
        f"{name} has recurrent or convolutional layers, whose state kb-distill does not keep. "
        "Choose a model with plain attention, such as SmolLM3 or Qwen3, or serve it: --teacher-url."
    )


def _fetch(refs: Sequence[ModelRef]) -> list[Path]:
    folders = {ref: on_disk(ref) for ref in refs}
    # Every name is checked before the first byte of any model is downloaded.
    sizes = {ref: _download_size(ref) for ref, folder in folders.items() if folder is None}
    if sizes:
        listed = ", ".join(f"{ref.name} ({size / 1e6:,.0f} MB)" for ref, size in sizes.items())
        say(f"Downloading {sum(sizes.values()) / 1e6:,.0f} MB, once: {listed}.")
    return [folders[ref] or Path(_ask_hub(ref, dry_run=False)) for ref in refs]


def on_disk(ref: ModelRef) -> Path | None:
    path = Path(ref.name)
    if path.is_dir():
        if not _is_whole(path):
            raise KBError(
                f"{path} is not a model: it needs config.json, a tokenizer and safetensors "
                "weights. Give the folder that `save_pretrained` wrote, or a hub name."
            )
        return path.resolve()
    if path.is_absolute() or ref.name.startswith("."):
        raise KBError(f"There is no model folder at {ref.name}. Check the path.")
    if ref.revision:  # the cache's documented layout, since the client is slow to import
        repository = "--".join(["models", *ref.name.split("/")])
        pinned = Path(constants.HF_HUB_CACHE, repository, "snapshots", ref.revision)
        if _is_whole(pinned):
            return pinned
    try:
        cached = Path(_snapshot(ref, local_files_only=True))
    except OSError, ValueError:  # the second, for a name that the hub would refuse
        return None
    return cached if _is_whole(cached) else None


def _is_whole(folder: Path) -> bool:
    """A download that was interrupted leaves a folder with only some of the files."""
    weights = {"model.safetensors"}
    if (index := folder / "model.safetensors.index.json").exists():
        weights = set(json.loads(index.read_text(encoding="utf-8"))["weight_map"].values())
    return all((folder / n).exists() for n in ["config.json", "tokenizer_config.json", *weights])


def _download_size(ref: ModelRef) -> int:
    files = _ask_hub(ref, dry_run=True)
    if not any(file.filename.endswith(".safetensors") for file in files):
        raise KBError(f"{ref.name} has no safetensors weights. Choose a model that has them.")
    return sum(file.file_size or 0 for file in files if file.will_download)


def _snapshot(ref: ModelRef, **options: bool) -> Any:
    return huggingface_hub.snapshot_download(
        ref.name,
        revision=ref.revision,
        allow_patterns=_WANTED,
        ignore_patterns=_UNWANTED,
        **options,  # type: ignore[call-overload]
    )


def _ask_hub(ref: ModelRef, *, dry_run: bool) -> Any:
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError

    try:
        return _snapshot(ref, dry_run=dry_run)
    # The hub's client passes on the errors of whichever HTTP library its release uses.
    except Exception as error:
        cause = error.__cause__ if isinstance(error.__cause__, HfHubHTTPError) else error
        if isinstance(cause, GatedRepoError):
            remedy = "Accept its terms on huggingface.co, then run `hf auth login`."
            raise KBError(f"The model {ref.name} is gated. {remedy}") from error
        if isinstance(cause, HFValidationError) or (
            isinstance(cause, HfHubHTTPError) and cause.response.status_code in (401, 403, 404)
        ):
            raise KBError(
                f"Unknown model {ref.name}: it is not a folder, and huggingface.co does not offer "
                "it. Check the name (owner/model), or run `hf auth login` if it is private."
            ) from error
        raise KBError(
            f"Cannot download {ref.name}: {str(error).partition(chr(10))[0]} Check the network "
            "and the free disk space (and that HF_HUB_OFFLINE is unset), then run the command "
            "again. Or name a folder that holds the model."
        ) from error
