"""Runs one engine over the workload, in a process that `compare.py` starts for it."""

import json
import signal
import sys
import time
from pathlib import Path

from runners import ENGINES, Setup, shared_start


def main(engine: str, model: str, workload: str, count: str, threads: str, cap: str) -> None:
    recorded = json.loads(Path(workload).read_bytes())
    limits = recorded["max_tokens"]
    spare, *chunks = recorded["chunks"][: int(count) + 1]
    prompts = {kind: [p for chunk in [spare, *chunks] for p in chunk[kind]] for kind in limits}
    setup = Setup(
        Path(model),
        int(threads),
        recorded["stop"],
        batch={kind: max(len(chunk[kind]) for chunk in [spare, *chunks]) for kind in limits},
        window={kind: max(map(len, prompts[kind])) + limits[kind] for kind in limits},
        examples={kind: shared_start(prompts[kind]) for kind in limits},
    )

    started = time.monotonic()
    runner = ENGINES[engine][0](setup)
    loaded = time.monotonic()
    for kind in limits:
        runner.generate(kind, spare[kind][:2], 2)
    report(load_seconds=loaded - started, warm_up_seconds=time.monotonic() - loaded)

    signal.alarm(int(cap))  # ends the process even in the middle of a native call
    for chunk in chunks:
        done = {}
        for kind, limit in limits.items():
            started = time.monotonic()
            replies = runner.generate(kind, chunk[kind], limit)
            seconds = time.monotonic() - started
            # Some engines return the stop token and some do not.
            bare = [[token for token in reply if token != setup.stop] for reply in replies]
            done[kind] = {"seconds": seconds, "replies": bare}
        report(**done)


def report(**values: object) -> None:
    print(json.dumps(values), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
