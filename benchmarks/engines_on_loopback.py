"""Starts llama.cpp's server or Ollama on a GGUF file. Each gives its address, until it is stopped.

`llama-server` and `ollama` must be on PATH. From conda-forge they need an environment each:
together, Ollama loads llama.cpp's library and crashes.
"""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

OPEN = partial(build_opener(ProxyHandler({})).open, timeout=120)
MODEL = "model"


@contextmanager
def llama_server(folder: Path, threads: int, context: int = 4096) -> Iterator[str]:
    """`folder` holds the one GGUF file."""
    port = free_port()
    command = ["llama-server", "-m", next(folder.glob("*.gguf")), "--alias", MODEL]
    command += ["--host", "127.0.0.1", "--port", port, "--threads", threads]
    command += ["--parallel", 1, "--ctx-size", context]
    with _serving(command, {}, f"{port}/health", folder.parent / "llama.cpp.log"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def ollama(folder: Path, threads: int, context: int = 4096) -> Iterator[str]:
    """`folder` also holds a Modelfile."""
    port, home = free_port(), folder.parent.resolve() / "ollama"
    settings = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_CONTEXT_LENGTH": str(context)}
    settings |= {"HOME": str(home), "OLLAMA_MODELS": str(home / "models"), "OLLAMA_NO_CLOUD": "1"}
    home.mkdir(exist_ok=True)
    recipe = (folder / "Modelfile").read_text(encoding="utf-8")
    recipe = recipe.replace("FROM ./", f"FROM {folder.resolve()}/", 1)
    (home / "Modelfile").write_text(f"{recipe}PARAMETER num_thread {threads}\n", encoding="utf-8")
    with _serving(["ollama", "serve"], settings, f"{port}/", folder.parent / "ollama.log"):
        create = ["ollama", "create", MODEL]
        subprocess.run(create, cwd=home, env=os.environ | settings, check=True, capture_output=True)
        yield f"http://127.0.0.1:{port}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _serving(
    command: list[Any], settings: dict[str, str], health: str, log: Path
) -> Iterator[None]:
    with log.open("wb") as file:
        arguments = list(map(str, command))
        server = subprocess.Popen(arguments, env=os.environ | settings, stdout=file, stderr=file)
    try:
        while server.poll() is None:
            with suppress(OSError), OPEN(f"http://127.0.0.1:{health}"):
                break
            time.sleep(0.2)
        else:
            raise RuntimeError(f"{command[0]} did not start: see {log}.")
        yield
    finally:
        server.terminate()
        server.wait()
