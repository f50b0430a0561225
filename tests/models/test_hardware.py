"""Which models a machine gets, and where they run. The GPUs are made up."""

import threading

import pytest
import torch
from safetensors.torch import save_file
from scripted_ingest import World, manual

from kb_distill import KBError, KnowledgeBase
from kb_distill.core.errors import UnfitModel
from kb_distill.models import cores, hardware
from kb_distill.pipeline import method, training
from kb_distill.pipeline.choice import default_models


@pytest.fixture
def gpu(monkeypatch):
    def install(free, *, bfloat16=True, works=True):
        monkeypatch.delenv("KB_DISTILL_DEVICE", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: bfloat16)
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free * 1e9, 80e9))

        def ones(*size, device):
            if device == "cuda" and not works:
                raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")
            return torch.zeros(size)

        monkeypatch.setattr(torch, "ones", ones)

    hardware._works.cache_clear()
    yield install
    hardware._works.cache_clear()


@pytest.mark.parametrize(
    ("free", "bfloat16", "teacher"),
    [
        (79, True, "Qwen3-14B"),
        (23, True, "Qwen3-8B"),
        (15.5, True, "Qwen3-4B-Instruct-2507"),
        (15.5, False, "SmolLM2-1.7B-Instruct"),  # a T4
        (10, True, "SmolLM3-3B"),
        (3.5, True, "SmolLM3-3B"),  # for the processor
    ],
)
def test_the_teacher_fits_the_free_memory_in_the_real_float_type(gpu, free, bfloat16, teacher):
    gpu(free, bfloat16=bfloat16)
    assert default_models("en", hardware.gpu_billions(), 16)["teacher"].endswith(f"/{teacher}")


@pytest.mark.parametrize(("free", "works", "why"), [(40, False, "kernel"), (0.4, True, "0.4 GB")])
def test_an_unusable_gpu_means_the_processor_and_one_line(gpu, capsys, free, works, why):
    gpu(free, works=works)
    assert hardware.device() == hardware.device() == hardware.CPU
    (line,) = capsys.readouterr().err.splitlines()
    assert why in line and "processor" in line


def test_each_model_runs_where_it_fits(gpu, tmp_path, monkeypatch, capsys):
    save_file({"w": torch.zeros(1000, 1000)}, tmp_path / "model.safetensors")
    gpu(1.51)
    assert hardware.device_for(tmp_path).type == "cuda"
    gpu(1.501)
    assert hardware.device_for(tmp_path) == hardware.CPU
    assert "runs on the processor" in capsys.readouterr().err
    monkeypatch.setattr(hardware, "memory_gigabytes", lambda: 0.0005)
    with pytest.raises(UnfitModel, match="smaller model"):
        hardware.device_for(tmp_path)


@pytest.mark.parametrize(
    ("role", "module", "name"),
    [("teacher", method, "open_teacher"), ("student", training, "train")],
)
def test_a_model_that_failed_is_not_remembered(tmp_path, monkeypatch, role, module, name):
    def fail(*_, **__):
        raise torch.OutOfMemoryError

    World(monkeypatch)
    (tmp_path / "manual.md").write_text(manual())
    kb = KnowledgeBase(tmp_path / "kb")
    before = kb.ingest(tmp_path / "manual.md", index_only=True).models
    with monkeypatch.context() as broken, pytest.raises(KBError, match="not remembered"):
        broken.setattr(module, name, fail)
        kb.ingest(**{role: "owner/huge"})
    assert kb.status().models == before
    assert kb.ingest().active_version == "v1"


def test_threads_that_run_models_divide_the_cores():
    seen, step, before = [], threading.Barrier(2), torch.get_num_threads()

    def other():
        with cores.sharing(4):
            step.wait()
            step.wait()

    with cores.sharing(4):
        (thread := threading.Thread(target=other)).start()
        for wait in (step.wait, lambda: (step.wait(), thread.join())):
            wait()
            cores.take_share()
            seen.append(torch.get_num_threads())
    torch.set_num_threads(before)
    assert seen == [2, 4]
