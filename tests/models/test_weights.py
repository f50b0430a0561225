import torch
from safetensors.torch import save_file

from kb_distill.models.engine.weights import Weights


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
