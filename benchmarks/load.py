"""Starts a server and keeps clients asking it, each as soon as it has its last reply.

    python benchmarks/load.py KB QUESTIONS.jsonl --clients 32 --seconds 300

The server logs the questions, so give it a copy of a knowledge base. Half of the clients use /ask,
and half the streamed chat route. Options that this script does not know go to `kb-distill serve`.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from measuring import kb_distill

from kb_distill.monitoring.usage import percentile
from kb_distill.text.question_file import read_questions


@dataclass(frozen=True)
class Served:
    process: psutil.Popen
    address: str
    key: str

    def ask(self, question: str, *, chat: bool = False, route: str = "auto") -> dict[str, Any]:
        """The reply, or the status and the code of a refusal."""
        messages = [{"role": "user", "content": question}]
        path, body = (
            ("/v1/chat/completions", {"messages": messages, "stream": True})
            if chat
            else ("/ask", {"question": question, "route": route})
        )
        with closing(HTTPConnection(self.address)) as connection:
            connection.request(
                "POST", path, json.dumps(body), {"Authorization": f"Bearer {self.key}"}
            )
            response = connection.getresponse()
            text = response.read().decode()
        if response.status != 200:
            return {"refused": f"{response.status} {json.loads(text)['error']['code']}"}
        return json.loads(text.split("\n\n")[-3].removeprefix("data: ") if chat else text)


@contextmanager
def serve(kb: Path, *options: str) -> Iterator[Served]:
    command = kb_distill(kb, "serve", "--port", 0, "--rate-limit", 1_000_000, *options)
    environment = os.environ | {"KB_DISTILL_API_KEY": ""}
    with psutil.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        try:
            link = json.loads(process.stdout.readline())["links"]["read"]
            yield Served(process, *link.removeprefix("http://").split("/#key="))
        finally:
            process.terminate()


def route_of(reply: dict[str, Any]) -> str:
    if "refused" in reply or reply["notice"]:
        return reply.get("refused", "teacher down")
    return "teacher" if reply["escalated"] else reply["answered_by"].replace("none", "declined")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=300)
    args, for_serve = parser.parse_known_args()
    questions = [line.question for line in read_questions(args.questions)]
    seconds, memory = defaultdict(list), []
    answered: list[tuple[str, dict[str, Any]]] = []

    def client(number: int) -> None:
        # No two clients share a question, so a reply that strays cannot pass as right.
        rng, own = random.Random(number), questions[number :: args.clients]
        while (sent := time.monotonic()) < end:
            reply = server.ask(question := rng.choice(own), chat=bool(number % 2))
            seconds[route_of(reply)].append(time.monotonic() - sent)
            if "refused" in reply:
                time.sleep(1)
            else:
                answered.append((question, reply))

    with serve(args.kb, *for_serve) as server, ThreadPoolExecutor(args.clients) as pool:
        for route in ("student", "teacher"):
            server.ask(questions[0], route=route)
        end = time.monotonic() + args.seconds
        clients = [pool.submit(client, number) for number in range(args.clients)]
        while wait(clients, timeout=1).not_done:
            memory.append(server.process.memory_info().rss / 1e9)
        for finished in clients:
            finished.result()  # a broken connection is a crash
        # Asked again on an idle server: an answer mixed up inside it would now differ.
        sample = random.Random(0).sample(answered, min(len(answered), int(args.seconds / 10)))
        changed = sum(server.ask(q)["answer"] != reply["answer"] for q, reply in sample)

    size = max(len(memory) // 5, 1)
    report = {
        "clients": args.clients,
        "replies": len(answered),
        "to_the_wrong_client": sum(reply["question"] != q for q, reply in answered),
        "repeated_ids": sum(n > 1 for n in Counter(r["id"] for _, r in answered).values()),
        "different_when_asked_alone": f"{changed} of {len(sample)}",
        "memory_gb_by_fifth": [round(median(memory[n * size :][:size]), 3) for n in range(5)],
        "routes": {
            route: {"replies": len(times)}
            | {f"p{p}": round(percentile(times, p / 100), 2) for p in (50, 95)}
            for route, times in sorted(seconds.items())
        },
    }
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["to_the_wrong_client"]))


if __name__ == "__main__":
    main()
