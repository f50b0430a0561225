"""Replays the labelling workload on our engine and on four others, and prints one line for each.

    python -m venv RIVALS
    RIVALS/bin/pip install xllamacpp openvino-genai optimum-intel[openvino] onnxruntime-genai \\
        onnx onnx-ir ctranslate2
    python benchmarks/engines/compare.py workload.json --python RIVALS/bin/python --cache DIR

`record.py` writes the workload. Each engine has its own process, and is warmed on a spare chunk.
One that reaches --cap is scored on the chunks that it finished, against ours on those same chunks.
"""

import argparse
import json
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
from runners import ENGINES

from kb_distill.models.hub import ModelRef

HERE = Path(__file__).parent
KINDS = ("drafting", "answering")
NO_REPORTS = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}


def run(command: list[Any], log: Path, args: argparse.Namespace) -> tuple[int, float]:
    """The exit status and the peak memory in GB. Output goes to `log` and to LOG.err."""
    environment = os.environ | NO_REPORTS | {"OMP_NUM_THREADS": str(args.threads)}
    with log.open("wb") as stdout, Path(f"{log}.err").open("wb") as stderr:
        process = psutil.Popen(
            list(map(str, command)), stdout=stdout, stderr=stderr, env=environment
        )
        peak = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            if peak > args.memory * 1e9:
                process.kill()
                process.wait()
                raise ChildProcessError(f"took more than {args.memory} GB; see --memory")
            time.sleep(0.1)
    if process.returncode not in (0, -signal.SIGALRM):
        raise ChildProcessError(f"exit status {process.returncode}; see {log}.err")
    return process.returncode, peak / 1e9


def converted(form: str, model: Path, cache: Path, args: argparse.Namespace) -> Path:
    if not (cache / form).exists():
        partial = cache / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        python = sys.executable if form.endswith(".gguf") else args.python
        command = [python, HERE / "convert.py", form, model, partial / form]
        started = time.monotonic()
        _, peak = run(command, cache / f"convert-{form}.log", args)
        (partial / form).rename(cache / form)
        seconds = time.monotonic() - started
        print(f"Converted to {form} in {seconds:.0f} s and {peak:.1f} GB.", file=sys.stderr)
    return cache / form


def replay(engine: str, model: Path, cache: Path, args: argparse.Namespace) -> dict[str, Any]:
    python = sys.executable if engine == "ours" else args.python
    log = cache / f"{engine}.log"
    options = [args.workload, args.chunks, args.threads, args.cap]
    status, peak = run([python, HERE / "replay.py", engine, model, *options], log, args)
    start, *chunks = [json.loads(line) for line in log.read_bytes().splitlines()]
    return start | {"peak_gb": peak, "reached_cap": status != 0, "chunks": chunks}


def figures(result: dict[str, Any], ours: list[dict[str, Any]]) -> dict[str, Any]:
    chunks = result["chunks"]
    found = result | {"chunks": len(chunks)}
    if chunks:
        found["seconds_a_chunk"] = fmean(map(_seconds, chunks))
        for kind in KINDS:
            found[f"{kind}_seconds"] = fmean(chunk[kind]["seconds"] for chunk in chunks)
        found["tokens_a_chunk"] = fmean(sum(map(len, _replies([c], *KINDS))) for c in chunks)
    if both := min(len(chunks), len(ours)):
        chunks, ours = chunks[:both], ours[:both]
        found["time_over_ours"] = sum(map(_seconds, chunks)) / sum(map(_seconds, ours))
        for kind in KINDS:
            same = [
                a == b for a, b in zip(_replies(chunks, kind), _replies(ours, kind), strict=True)
            ]
            found[f"{kind}_as_ours"] = f"{sum(same)}/{len(same)}"
    return {name: round(v, 2) if isinstance(v, float) else v for name, v in found.items()}


def _seconds(chunk: dict[str, Any]) -> float:
    return sum(chunk[kind]["seconds"] for kind in KINDS)


def _replies(chunks: list[dict[str, Any]], *kinds: str) -> list[list[int]]:
    return [reply for chunk in chunks for kind in kinds for reply in chunk[kind]["replies"]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workload", type=Path)
    parser.add_argument("--python", required=True, help="of the environment with the rivals")
    parser.add_argument("--cache", type=Path, required=True, help="for conversions and logs")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--chunks", type=int, default=4)
    parser.add_argument("--threads", type=int, default=psutil.cpu_count())
    parser.add_argument("--cap", type=int, default=75, help="seconds for an engine, once warm")
    parser.add_argument("--memory", type=int, default=12, help="GB at which a process is ended")
    parser.add_argument("--convert-only", action="store_true")
    args = parser.parse_args()

    model = ModelRef(args.model).folder()
    cache = args.cache / Path(args.model).name
    cache.mkdir(parents=True, exist_ok=True)
    ours = []
    for engine in sorted(args.engines, key=list(ENGINES).index):
        runner, form = ENGINES[engine]
        try:
            loaded = converted(form, model, cache, args) if form else model
            if args.convert_only:
                continue
            result = replay(engine, loaded, cache, args)
        except ChildProcessError as error:
            print(json.dumps({"engine": engine, "failed": str(error)}), flush=True)
            continue
        if engine == "ours":
            ours = result["chunks"]
        line = {"engine": engine, "log_probs": runner.log_probs} | figures(result, ours)
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
