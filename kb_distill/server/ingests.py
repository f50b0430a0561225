"""Runs the ingests that the page and the watched folder ask for, one after another."""

import math
import multiprocessing
import sys
import threading
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kb_distill.core.errors import KBError
from kb_distill.core.progress import Progress, say
from kb_distill.core.settings import parse_budget
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.server import ingest_process
from kb_distill.server.ingest_process import Ending

if TYPE_CHECKING:
    from multiprocessing.context import ForkServerContext, SpawnContext

# Importing these is most of a small ingest. None of them starts a thread or opens the GPU.
_PRELOADED = ["torch", "transformers", "scipy.sparse", "kb_distill.pipeline.changes"]
_MESSAGES, _NOTES = 20, 200
_RETRY_SECONDS = 1


def _processes() -> SpawnContext | ForkServerContext:
    """Never a fork of the server, which would inherit its held locks."""
    if sys.platform != "linux":  # elsewhere, system libraries do not outlast a fork
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    return context


class Ingests:
    def __init__(self, kb: KnowledgeBase, exclude: tuple[str, ...] = ()) -> None:
        self.exclude = exclude  # from folders. A file that is given by itself is always read.
        self._kb, self._changed, self._closed = kb, threading.Condition(), False
        self._due: set[Path] = set()
        self._gone: set[Path] = set()
        self._budget: str | None = None  # of a distillation that is due
        self._doing: str | None = None  # reading or distilling
        self._last: str | None = None  # what it did before
        self._reading: list[Path] = []
        self._process: BaseProcess | None = None
        self._stopped = False
        self._end, self._finished = math.inf, 0
        self._progress: Progress | None = None
        self._messages: deque[str] = deque(maxlen=_MESSAGES)
        self._ending = Ending()  # the latest error, and all the notes that still hold

    def read(self, paths: Collection[Path], gone: Collection[Path] = ()) -> None:
        """Indexes `paths`, then removes the documents at or under `gone`, unless they had moved."""
        with self._changed:
            self._due.update(paths)
            self._gone.update(gone)
            self._changed.notify()

    def distil(self, budget: str) -> None:
        parse_budget(budget)
        with self._changed:
            if self._budget or self._doing == "distilling":
                raise KBError("Distillation has been started already.")
            self._budget = budget
            self._changed.notify()

    def stop_distilling(self) -> None:
        """An ingest stores its work as it goes, and the next one continues it."""
        with self._changed:
            self._budget = None
            if self._doing == "distilling":
                self._interrupt()

    def forget(self, path: Path) -> None:
        """Drops the notes about a file that is removed or read again."""

        def others(notes: list[str]) -> list[str]:
            return [note for note in notes if str(path) not in note]

        with self._changed:
            self._due.discard(path)
            was = self._ending
            # A folder's unchanged files are not read again, so their warnings would not come back.
            warnings = was.warnings if path.is_dir() else others(was.warnings)
            self._ending = Ending(was.error, others(was.failures), warnings)

    def pending(self) -> set[Path]:
        with self._changed:
            return {*self._due, *self._reading}

    def as_json(self) -> dict[str, Any]:
        with self._changed:
            left = max(self._end - time.monotonic(), 0) if self._doing == "distilling" else math.inf
            return {
                "doing": self._doing or ("waiting" if self._has_work() else None),
                "distilling": bool(self._budget) or self._doing == "distilling",
                "progress": self._progress and asdict(self._progress),
                "budget_left": None if math.isinf(left) else round(left),
                "finished": self._finished,
                "last": self._last,
                "messages": list(self._messages),
                **asdict(self._ending),
            }

    def run(self) -> None:
        """Until `close`."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._has_work())
                if self._closed:
                    return
                if not self._is_free():
                    self._changed.wait(_RETRY_SECONDS)
                    continue
                paths, budget = sorted(path for path in self._due if path.is_file()), None
                gone: set[Path] = set()
                if not paths:
                    paths, gone, self._gone = sorted(self._due), self._gone, set()
                if not (paths or gone):
                    budget, self._budget = self._budget, None
                for path in paths:
                    self.forget(path)
                self._reading, self._stopped = paths, False
                self._doing = "distilling" if budget else "reading"
                self._end = math.inf
                self._messages.clear()
            self._finish(self._work([path for path in paths if path.exists()], gone, budget))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._interrupt()
            self._changed.notify()

    def _has_work(self) -> bool:
        return bool(self._due or self._gone or self._budget)

    def _is_free(self) -> bool:
        """An ingest at the command line is waited for."""
        with suppress(KBError, OSError), self._kb.only_writer():
            return True
        return False

    def _interrupt(self) -> None:
        self._stopped = True
        if self._process:
            self._process.terminate()

    def _work(self, paths: list[Path], gone: set[Path], budget: str | None) -> Ending:
        try:
            if budget:
                return self._in_process([], budget=budget)
            ending, exclude = Ending(), self.exclude * any(path.is_dir() for path in paths)
            if paths:
                ending = self._in_process(paths, index_only=True, budget="all", exclude=exclude)
            with self._kb.store() as store:
                held = {Path(document.path) for document in store.documents()}
            for path in sorted(held):
                if gone & {path, *path.parents} and not (self._stopped or path.exists()):
                    self._kb.remove(path)
                    self.forget(path)
                    say(f"Removed {path}, which was deleted from its folder.")
            return ending
        except (KBError, OSError, EOFError) as error:
            return Ending(str(error))

    def _in_process(self, paths: list[Path], **options: Any) -> Ending:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        arguments = self._kb.folder, paths, options, theirs
        process, ending = _processes().Process(target=ingest_process.run, args=arguments), None
        with ours:
            with theirs:
                process.start()
            with self._changed:
                self._process = process
                if self._stopped:
                    process.terminate()
            with suppress(EOFError, OSError):
                while not isinstance(news := ours.recv(), Ending):
                    self._hear(news, options["budget"])
                ending = news
        process.join()
        if ending is None and not self._stopped:
            cause = f"The ingest ended with status {process.exitcode}, perhaps for lack of memory."
            return Ending(f"{cause} The server's output may say why. Its work so far is stored.")
        return ending or Ending()

    def _hear(self, news: str | Progress, budget: str) -> None:
        with self._changed:
            if isinstance(news, Progress):
                self._progress = news
                # Downloads, which come before the first step of distilling, are outside the budget.
                if math.isinf(self._end) and news.stage not in ("Reading", "Indexing"):
                    self._end = time.monotonic() + parse_budget(budget)
                return
            self._messages.append(news)
            self._progress = None

    def _finish(self, new: Ending) -> None:
        if new.error:
            say(f"Error: {new.error}")
        with self._changed:
            # An ingest of nothing but bad files fails whole, and the next must not erase why.
            lines = (new.error or "").splitlines()
            of_files = [line for line in lines if any(str(path) in line for path in self._reading)]
            error = "\n".join(line for line in lines if line not in of_files) or None
            old = self._ending
            failures = list(dict.fromkeys(old.failures + new.failures + of_files))[-_NOTES:]
            warnings = list(dict.fromkeys(old.warnings + new.warnings))[-_NOTES:]
            if self._stopped:
                self._messages.append("Stopped. The work so far is stored, for the next run.")
            self._ending = Ending(error, failures, warnings)
            self._finished, self._last = self._finished + 1, self._doing
            self._doing, self._reading, self._process, self._progress = None, [], None, None
