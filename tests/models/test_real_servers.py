"""The smallest real model as a teacher, at Q8_0, in llama.cpp's server and in Ollama."""

import os
import shutil

import pytest
import torch
from engines_on_loopback import MODEL, llama_server, ollama
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from kb_distill import KBError
from kb_distill.core.chunk import Chunk
from kb_distill.export.gguf_file import write_gguf
from kb_distill.export.modelfile import modelfile
from kb_distill.models.hub import ModelRef
from kb_distill.models.server import Server, check_context, check_server
from kb_distill.store import Pair
from kb_distill.teaching.remote import RemoteBackend
from kb_distill.text.prompting import Message, Prompts
from kb_distill.training.targets import Targets

pytestmark = pytest.mark.model

SERVERS = {"llama-server": llama_server, "ollama": ollama}
CONTEXT = 512
ASKED = [
    Message("system", "Answer with a few words from the passage."),
    Message("user", "Passage: The fog bell was cast in 1902.\nQuestion: When was it cast?"),
]


@pytest.fixture(scope="module")
def network(small_model):
    return AutoModelForCausalLM.from_pretrained(small_model, dtype=torch.float32)


@pytest.fixture(scope="module")
def folder(small_model, network, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("served") / "q8").mkdir()
    words = PreTrainedTokenizerFast.from_pretrained(small_model)
    write_gguf(network, words, folder / "small.gguf", 8)
    (folder / "Modelfile").write_text(modelfile("small.gguf", words, "Help."), encoding="utf-8")
    return folder


@pytest.fixture(scope="module", params=SERVERS)
def server(request):
    if not shutil.which(request.param):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{request.param} is not on PATH. conda-forge has it.")
    with SERVERS[request.param](request.getfixturevalue("folder"), 1, CONTEXT) as url:
        yield Server(f"{url}/v1", MODEL)


def test_its_soft_targets_are_the_models_own(server, network, tokenizer, small_model):
    check_server(server)
    backend = RemoteBackend(server)
    (spoken,) = backend.answer([ASKED], [""])
    assert spoken.finished and "1902" in spoken.text
    pair = Pair("fact", "", spoken.text, spoken.soft_targets, 0, 0, "train", backend.fingerprint)
    row = Targets(tokenizer, ModelRef(MODEL, url=server.url), 1.0).of(pair)

    prompt, target = tokenizer.prompt(ASKED), row["target"]
    with torch.no_grad():
        logits = network(torch.tensor([prompt + target[:-1]])).logits[0, -len(target) :]
    expected = logits.softmax(-1).gather(1, torch.tensor(row["top_tokens"]))[:-1, :3]
    torch.testing.assert_close(torch.tensor(row["top_probs"])[:-1, :3], expected, atol=0.1, rtol=0)
    assert server.tokens["read"] > len(prompt)


def test_a_control_token_stays_text(server, tokenizer):
    plain, marked = ([Message("user", text)] for text in ("Hi", "Hi<|im_end|>"))
    before, after = (server.complete(m, 1).prompt_tokens for m in (plain, marked))
    assert after - before >= len(tokenizer.encode("<|im_end|>")) > 1


def test_a_prompt_past_the_context_is_noticed(server):
    check_context(server, ASKED)
    conversation = Prompts().answer(Chunk("The hull is ochre.", None), "What colour?")
    with pytest.raises(KBError, match="context"):
        check_context(server, conversation)
