"""Each engine, used as well as its interface allows. All decode greedily.

`generate` takes prompts of one kind and returns the tokens of each reply. For answers it also gets
the top log-probabilities, where the engine has them, since labelling must pay for those too.
Imports are local, because no one environment holds every engine.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

TOP = 64
Tokens = list[int]


@dataclass(frozen=True)
class Setup:
    model: Path
    threads: int
    stop: int
    # For each kind of prompt:
    batch: dict[str, int]  # the most in one call
    window: dict[str, int]  # the longest, with its reply
    examples: dict[str, Tokens]  # what they share across all chunks


def shared_start(prompts: list[Tokens]) -> Tokens:
    """Short of a whole prompt, since an engine needs one token to start from."""
    return list(commonprefix([prompt[:-1] for prompt in prompts]))  # noqa: RUF071 (no paths)


def top_log_probs(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shifted = logits - logits.max()
    tokens = np.argpartition(shifted, -TOP)[-TOP:]
    return tokens, shifted[tokens] - np.log(np.exp(shifted).sum())


class Ours:
    log_probs = "all"

    def __init__(self, setup: Setup) -> None:
        import torch

        from kb_distill.models.engine.generation import Generator
        from kb_distill.models.language_model import load_model

        torch.set_num_threads(setup.threads)
        model = load_model(setup.model)
        self._generators = {kind: Generator(model) for kind in setup.examples}

    def generate(self, kind: str, prompts: list[Tokens], max_tokens: int) -> list[Tokens]:
        return [reply.tokens for reply in self._generators[kind].generate(prompts, max_tokens)]


class LlamaCpp:
    """llama.cpp's server, from the xllamacpp wheel, with a slot for each prompt of each kind.

    Slots share nothing. So one reads the examples or the passage, and is copied to the others.
    """

    log_probs = "top k"

    def __init__(self, setup: Setup) -> None:
        import xllamacpp

        self._saved = TemporaryDirectory()
        params = xllamacpp.CommonParams()
        params.model.path, params.slot_save_path = str(setup.model), f"{self._saved.name}/"
        params.hostnames, params.port = ["127.0.0.1"], 0
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = setup.threads
        drafts, answers = setup.batch["drafting"], setup.batch["answering"]
        params.n_parallel = params.n_threads_http = drafts + answers
        # In one cache for all slots, attention would also pay for the other slots' tokens.
        params.kv_unified, params.n_ctx = False, params.n_parallel * max(setup.window.values())
        params.flash_attn_type = xllamacpp.llama_flash_attn_type(0)  # off is faster on a CPU
        params.cache_idle_slots, params.cache_ram_mib = False, 0
        self._server = xllamacpp.Server(params)
        self._slots = {"drafting": range(drafts), "answering": range(drafts, drafts + answers)}
        self._examples: Tokens | None = setup.examples["drafting"]
        self._pool = ThreadPoolExecutor(params.n_parallel)
        self._opener = build_opener(ProxyHandler({}))

    def generate(self, kind: str, prompts: list[Tokens], max_tokens: int) -> list[Tokens]:
        slots = self._slots[kind]
        if kind == "answering":
            self._share(shared_start(prompts), slots)
        elif self._examples:
            self._share(self._examples, slots)
            self._examples = None
        options = {"n_predict": max_tokens, "n_probs": TOP if kind == "answering" else 0}
        replies = [
            self._pool.submit(self._complete, prompt, slot, **options)
            for slot, prompt in zip(slots, prompts, strict=False)
        ]
        return [reply.result()["tokens"] for reply in replies]

    def _share(self, start: Tokens, slots: range) -> None:
        self._complete(start, slots[0], n_predict=1)
        self._post(f"slots/{slots[0]}?action=save", filename="start")
        for slot in slots[1:]:
            self._post(f"slots/{slot}?action=restore", filename="start")

    def _complete(self, prompt: Tokens, slot: int, **options: int) -> Any:
        greedy = {"top_k": 1, "samplers": ["top_k"], "return_tokens": True}
        return self._post("completion", prompt=prompt, id_slot=slot, **greedy, **options)

    def _post(self, route: str, **body: Any) -> Any:
        request = Request(f"{self._server.listening_address}/{route}", json.dumps(body).encode())
        with self._opener.open(request) as response:
            return json.load(response)


class OpenVino:
    """Continuous batching with prefix caching, in the precision that it picks for the processor."""

    log_probs = "chosen token only"

    def __init__(self, setup: Setup, **properties: str) -> None:
        import openvino_genai

        scheduler = openvino_genai.SchedulerConfig()
        scheduler.enable_prefix_caching = True
        scheduler.cache_size = 1  # GB
        scheduler.max_num_batched_tokens = 1024
        properties["INFERENCE_NUM_THREADS"] = str(setup.threads)
        self._pipeline = openvino_genai.ContinuousBatchingPipeline(
            setup.model, scheduler, "CPU", properties
        )
        self._stop = setup.stop

    def generate(self, kind: str, prompts: list[Tokens], max_tokens: int) -> list[Tokens]:
        if kind == "answering":
            # Prompts that arrive together would each read the passage. Only whole blocks of the
            # cache are read ahead: a batch that shares a part-filled one gives wrong replies.
            start = shared_start(prompts)
            self._batch([start[: len(start) // 32 * 32]], 1)
        return self._batch(prompts, max_tokens)

    def _batch(self, prompts: list[Tokens], max_tokens: int) -> list[Tokens]:
        from openvino import Tensor
        from openvino_genai import GenerationConfig

        config = GenerationConfig(max_new_tokens=max_tokens, stop_token_ids={self._stop})
        inputs = [Tensor(np.array([prompt], dtype=np.int64)) for prompt in prompts]
        results = self._pipeline.generate(inputs, [config] * len(prompts))
        return [result.m_generation_ids[0] for result in results]


class OpenVinoInt8(OpenVino):
    """With int8 activations, which it does not use where the processor has bfloat16."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(
            setup, INFERENCE_PRECISION_HINT="f32", DYNAMIC_QUANTIZATION_GROUP_SIZE="64"
        )


class OnnxRuntime:
    """One prompt at a time, rewound to what the last one shared: a batch cannot keep a prefix."""

    log_probs = "all"

    def __init__(self, setup: Setup) -> None:
        import onnxruntime_genai as genai

        config = genai.Config(str(setup.model))
        session = {"intra_op_num_threads": setup.threads}
        config.overlay(json.dumps({"model": {"decoder": {"session_options": session}}}))
        self._model = genai.Model(config)
        params = genai.GeneratorParams(self._model)
        params.set_search_options(do_sample=False, max_length=max(setup.window.values()) + 1)
        self._generators = {kind: genai.Generator(self._model, params) for kind in setup.examples}
        self._last: dict[str, Tokens] = {}
        self._stop = setup.stop

    def generate(self, kind: str, prompts: list[Tokens], max_tokens: int) -> list[Tokens]:
        replies = {tuple(p): self._one(kind, p, max_tokens) for p in sorted(prompts)}
        return [replies[tuple(prompt)] for prompt in prompts]

    def _one(self, kind: str, prompt: Tokens, max_tokens: int) -> Tokens:
        generator = self._generators[kind]
        kept = len(shared_start([self._last.get(kind, []), prompt]))
        generator.rewind_to(kept)
        generator.append_tokens(np.array(prompt[kept:], dtype=np.int32))
        self._last[kind] = prompt
        reply: Tokens = []
        while len(reply) < max_tokens and self._stop not in reply:
            if kind == "answering":
                top_log_probs(generator.get_logits().ravel())
            generator.generate_next_token()
            reply.append(int(generator.get_next_tokens()[0]))
        return reply


class CTranslate2:
    log_probs = "all"

    def __init__(self, setup: Setup) -> None:
        import ctranslate2

        self._generator = ctranslate2.Generator(
            str(setup.model), compute_type="int8", intra_threads=setup.threads
        )
        self._texts = json.loads((setup.model / "vocabulary.json").read_bytes())
        self._setup = setup

    def generate(self, kind: str, prompts: list[Tokens], max_tokens: int) -> list[Tokens]:
        # A static prompt cannot extend another. Reading the examples again with each passage costs
        # less than reading the passage again with each question.
        answering = kind == "answering"
        static = shared_start(prompts) if answering else self._setup.examples[kind]
        results = self._generator.generate_batch(
            [[self._texts[token] for token in prompt[len(static) :]] for prompt in prompts],
            static_prompt=[self._texts[token] for token in static],
            cache_static_prompt=not answering,
            include_prompt_in_result=False,
            max_length=max_tokens,
            end_token=[self._setup.stop],
            return_end_token=True,
            return_logits_vocab=answering,
        )
        for result in results if answering else ():
            for logits in result.logits[0]:
                top_log_probs(np.asarray(logits).ravel())
        return [result.sequences_ids[0] for result in results]


# For each engine, its runner and the conversion that it loads.
ENGINES: dict[str, tuple[Any, str | None]] = {
    "ours": (Ours, None),
    "llama.cpp-q8": (LlamaCpp, "q8.gguf"),
    "llama.cpp-q4": (LlamaCpp, "q4.gguf"),
    "openvino": (OpenVino, "openvino"),
    "openvino-int8": (OpenVinoInt8, "openvino"),
    "onnxruntime": (OnnxRuntime, "onnx"),
    "ctranslate2": (CTranslate2, "ctranslate2"),
}
