from contextlib import nullcontext

import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoConfig

from kb_distill import KBError
from kb_distill.models.engine.weights import Weights
from kb_distill.models.hub import ModelRef, require_plain_attention


def test_damaged_converted_weights_are_made_again(tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    right, made = {"odd": torch.arange(101, dtype=torch.int8), "scales": torch.ones(9)}, []

    def load():
        return Weights(tmp_path).converted(tmp_path, "0", lambda: made.append(1) or right)

    load()
    torch.testing.assert_close(load(), right)
    assert len(made) == 1
    (path,) = tmp_path.glob("*/0.safetensors")
    data = bytearray(path.read_bytes())
    data[-20] ^= 1
    path.write_bytes(data)
    torch.testing.assert_close(load(), right)
    assert len(made) == 2


@pytest.mark.parametrize(
    ("kind", "refused"),
    [("lfm2", True), ("qwen3_next", True), ("falcon_h1", True), ("qwen3", False)],
)
def test_a_model_with_recurrent_state_is_refused_by_its_config(tmp_path, kind, refused):
    AutoConfig.for_model(kind).save_pretrained(tmp_path)
    for name in ("tokenizer_config.json", "model.safetensors"):
        (tmp_path / name).touch()
    with pytest.raises(KBError, match="recurrent") if refused else nullcontext():
        require_plain_attention(ModelRef(str(tmp_path)))
