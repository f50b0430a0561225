"""Where reading, embedding and labelling are done: in this process, or on a Ray cluster.

Workers only compute. What they return is stored by the process that the user started.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from kb_distill.core.errors import KBError


class Workers:
    """This process, as the only worker."""

    count = 1  # of those that hold a model
    elsewhere = False
    have_gpus = False  # of a cluster

    def map[Job, Result](
        self,
        start: Callable[[], Callable[[Job], Result]],
        jobs: Iterable[Job],
        *,
        with_model: bool = True,
    ) -> Generator[Result]:
        """One result a job, in any order. Each worker calls `start` once, to load what it needs.

        Closing the generator gives up the jobs that are left.
        """
        work = None
        for job in jobs:
            work = work or start()
            yield work(job)


HERE = Workers()


@contextmanager
def open_workers(address: str | None, threads: int | None) -> Iterator[Workers]:
    if address is None:
        yield HERE
        return
    if not find_spec("ray"):
        raise KBError('--ray needs an extra. In a clone of kb-distill, run `pip install ".[ray]"`.')
    from kb_distill.core.cluster import connect

    with connect(address, threads) as cluster:
        yield cluster
