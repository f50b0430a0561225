"""Workers on a Ray cluster. Ray Data hands out the jobs, and repeats those of one that dies."""

import logging
import pickle
import socket
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError, SystemException
from ray.exceptions import RayError

from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.core.workers import Workers

_CORES = 4  # for a worker with a model: fewer would need more memory for each core
# Jobs for each worker in one data set. This bounds what is prepared for a run that is cut short.
_WINDOW = 1024
_RETRIES = 3  # so that a job which kills its worker does not do so for ever


class Cluster(Workers):
    elsewhere = True

    def __init__(self, threads: int | None) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= (threads or 1)]
        if not cores:
            raise KBError(
                f"No node of the Ray cluster has {threads or 1} or more cores. "
                "Start its workers, or lower --threads."
            )
        self._readers = sum(cores)
        if gpus := sum(int(min(node.get("GPU", 0), node.get("CPU", 0))) for node in nodes):
            self.count, self._needs = gpus, {"num_cpus": 1, "num_gpus": 1}
        else:
            each = threads or min(_CORES, *cores)
            self.count, self._needs = sum(n // each for n in cores), {"num_cpus": each}
        self.have_gpus = bool(gpus)
        say(f"The cluster has {self.count} workers{', each with a GPU' if gpus else ''}.")

    def map[Job, Result](
        self,
        start: Callable[[], Callable[[Job], Result]],
        jobs: Iterable[Job],
        *,
        with_model: bool = True,
    ) -> Generator[Result]:
        count = self.count if with_model else self._readers
        needs: dict[str, Any] = self._needs if with_model else {"num_cpus": 1}
        jobs = iter(jobs)
        while rows := [{"job": pickle.dumps(job)} for job in islice(jobs, _WINDOW * count)]:
            # A block for each job, so that a result arrives as soon as it is made.
            results = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
                _Worker,
                fn_constructor_args=[version("kb-distill"), pickle.dumps(start)],
                compute=ray.data.ActorPoolStrategy(
                    size=min(count, len(rows)), max_tasks_in_flight_per_actor=1
                ),
                max_task_retries=_RETRIES,
                **needs,
            )
            try:
                for row in results.iter_rows():
                    if isinstance(result := pickle.loads(row["result"]), KBError):
                        raise KBError(f"On a worker: {result}")
                    yield result
            except (RayError, ExecutionTimeoutError, SystemException) as error:
                raise KBError(
                    f"The Ray cluster failed: {str(error).strip().splitlines()[-1]}\nCheck that "
                    "its nodes have kb-distill and enough memory. The same command continues."
                ) from error


class _Worker:
    def __init__(self, release: str, start: bytes) -> None:
        self._release, self._start = release, start
        self._work: Callable[[Any], Any] | None = None

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        try:
            if (own := version("kb-distill")) != self._release:
                raise KBError(f"kb-distill is {own}. Install {self._release} on every node.")
            self._work = self._work or pickle.loads(self._start)()
            result = self._work(pickle.loads(row["job"]))
        except KBError as error:
            result = error
        return {"result": pickle.dumps(result)}


@contextmanager
def connect(address: str, threads: int | None) -> Iterator[Cluster]:
    if address != "auto":
        _require_listening(address)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, RayError) as error:
        raise KBError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.max_consecutive_actor_init_deaths = _RETRIES
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        yield Cluster(threads)
    finally:
        ray.shutdown()


def _require_listening(address: str) -> None:
    """Ray would go on trying a wrong address for many minutes."""
    remedy = "Run this on one of its nodes, with --ray auto or the head's HOST:PORT."
    try:
        parts = urlsplit(f"//{address}")
        if parts.path or not (parts.hostname and parts.port):
            raise ValueError("that is not HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), timeout=5).close()
    except (OSError, ValueError) as error:
        raise KBError(f"There is no Ray cluster at {address} ({error}). {remedy}") from error
