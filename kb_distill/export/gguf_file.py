"""Writes a transformers model as the one file that llama.cpp and Ollama load."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import torch
from gguf import GGMLQuantizationType as Kind
from torch import Tensor

from kb_distill.core.errors import KBError
from kb_distill.export.gguf_vocabulary import add_vocabulary, splitter_name

KINDS = {8: Kind.Q8_0, 4: Kind.Q4_0}
_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
}
_BLOCK = 32  # weights that share a scale


def check_convertible(config: Any, tokenizer: Any) -> None:
    """Needs no weights, so that a refusal is quick."""
    if unsupported := _unsupported(config):
        raise KBError(
            f"Cannot write GGUF for a model with {unsupported}: only plain Llama, Qwen2, Qwen3 and "
            "SmolLM3 are covered. Export it as hf, and give that folder to llama.cpp's "
            "convert_hf_to_gguf.py."
        )
    splitter_name(tokenizer)


def write_gguf(network: Any, tokenizer: Any, path: Path, bits: int) -> None:
    config = network.config
    check_convertible(config, tokenizer)
    with closing(gguf.GGUFWriter(path, config.model_type)) as writer:
        writer.add_name(path.stem)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{KINDS[bits].name}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_sampling_temp(0.0)
        _add_shape(writer, config, network.model.layers[0].self_attn.head_dim)
        add_vocabulary(writer, tokenizer, config.vocab_size)
        for name, weight in _tensors(network):
            kind = _kind(name, weight, bits)
            writer.add_tensor(name, gguf.quantize(weight.float().numpy(), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _unsupported(config: Any) -> str | None:
    """What llama.cpp would get wrong, mostly without complaint, in a file written here."""
    if config.model_type not in _ARCHITECTURES:
        return f"the {config.model_type} architecture"
    rope = config.rope_parameters["rope_type"]
    if rope != "default" and (config.model_type, rope) != ("llama", "llama3"):
        return f"{rope} position scaling"
    if "sliding_attention" in (getattr(config, "layer_types", None) or ()):
        return "sliding-window attention"
    if config.hidden_act != "silu":
        return f"the {config.hidden_act} activation"
    if config.model_type == "smollm3" and any(
        bool(rotated) == (layer % 4 == 0) for layer, rotated in enumerate(config.no_rope_layers, 1)
    ):
        return "positions left out of other layers than every fourth"
    return None


def _add_shape(writer: gguf.GGUFWriter, config: Any, head_size: int) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)


def _tensors(network: Any) -> Iterator[tuple[str, Tensor]]:
    """Under llama.cpp's names. Tied output weights come once, as it expects."""
    config = network.config
    head_size = network.model.layers[0].self_attn.head_dim
    names = gguf.get_tensor_name_map(_ARCHITECTURES[config.model_type], config.num_hidden_layers)
    for name, parameter in network.named_parameters():
        module, _, part = name.rpartition(".")
        weight = parameter.detach()
        if config.model_type in ("llama", "smollm3") and module.endswith(("q_proj", "k_proj")):
            # transformers rotates a head's first half against its second; for these two
            # architectures llama.cpp rotates neighbours.
            weight = weight.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)
        yield f"{names[module]}.{part}", weight
    if config.rope_parameters["rope_type"] == "llama3":
        plain = config.rope_parameters["rope_theta"] ** -(torch.arange(0, head_size, 2) / head_size)
        yield "rope_freqs.weight", plain / network.model.rotary_emb.inv_freq


def _kind(name: str, weight: Tensor, bits: int) -> Kind:
    if weight.ndim == 1:
        return Kind.F32
    if weight.shape[1] % _BLOCK:
        return Kind.F16
    # Errors in these go straight into the logits.
    return Kind.Q8_0 if name in ("token_embd.weight", "output.weight") else KINDS[bits]
