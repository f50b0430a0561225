"""Runs a command, and measures its wall time and its peak memory."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float  # resident


def measure(command: list[str], output: Path) -> Cost:
    """The command's standard output goes to `output`."""
    started, peak = time.monotonic(), 0
    with output.open("wb") as stdout:
        process = psutil.Popen(command, stdout=stdout)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(round(time.monotonic() - started, 2), round(peak / 1e9, 2))


def kb_distill(kb: Path, *arguments: object) -> list[str]:
    return [sys.executable, "-m", "kb_distill", *map(str, arguments), "--json", "--kb", str(kb)]
