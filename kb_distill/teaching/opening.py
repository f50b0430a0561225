"""Opens the teacher, on this machine or behind a URL."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kb_distill.answering.reader import ModelReader, Reader
from kb_distill.core.progress import say
from kb_distill.models.content_filter import Filtered
from kb_distill.models.hub import ModelRef
from kb_distill.models.language_model import load_model
from kb_distill.privacy.masking import Masker
from kb_distill.store import Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.teaching.backend import LocalBackend, TeacherBackend
from kb_distill.teaching.doubting import PAIRS_FOR_EACH
from kb_distill.teaching.ensemble import Ensemble
from kb_distill.teaching.teacher import Teacher
from kb_distill.text.prompting import Prompts

_CHARACTERS_A_TOKEN = 3


def local_teacher(refs: Sequence[ModelRef], prompts: Prompts) -> Teacher:
    """For a worker, which only labels."""
    return Teacher(_together([LocalBackend(load_model(ref.folder())) for ref in refs]), prompts)


def backend_of(ref: ModelRef, folder: Path) -> TeacherBackend:
    """A server is sent nothing without the consent that was given for `folder`."""
    if not ref.url:
        say(f"Loading {ref.name} ...")
        return LocalBackend(load_model(ref.folder()))
    from kb_distill.models.server import Server
    from kb_distill.teaching.remote import RemoteBackend

    return RemoteBackend(Server(ref.url, ref.name, folder))


@contextmanager
def open_teacher(
    store: Store, corpus: MaskedCorpus, refs: Sequence[ModelRef], prompts: Prompts
) -> Iterator[tuple[TeacherBackend, Reader]]:
    """Of several teachers, all speak and the first reads."""
    if not refs[0].url:
        say(f"Loading {' and '.join(ref.name for ref in refs)} ...")
        models = [load_model(ref.folder()) for ref in refs]
        yield _together(list(map(LocalBackend, models))), ModelReader(models[0], prompts.answer)
        return
    from kb_distill.answering.remote import RemoteReader
    from kb_distill.models.server import Server, check_context
    from kb_distill.teaching.remote import RemoteBackend

    servers = [Server(ref.url or "", ref.name, store.folder) for ref in refs]
    due = store.requests_due()
    if chunks := [chunk for chunk in store.chunks() if chunk.id in due]:
        longest = corpus.chunk(max(chunks, key=lambda chunk: len(chunk.text.encode())).id)
        conversation = prompts.answer(longest, "What does it say?")
        each = sum(len(message.content.encode()) for message in conversation) // _CHARACTERS_A_TOKEN
        most = math.ceil((1 + len(refs) + 1 / PAIRS_FOR_EACH) * sum(due.values()))
        cost = f"at most {most:,} requests, or about {most * each:,} tokens"
        say(f"Labelling sends {refs[0].url} {cost}.")
        for server in servers:
            # Servers that filter are hosted ones, which reject a long prompt and never cut it.
            with suppress(Filtered):
                check_context(server, conversation)
    try:
        # Held-out questions are tried on passages that are masked already.
        reader = RemoteReader(servers[0], prompts, Masker("", "none"))
        yield _together(list(map(RemoteBackend, servers))), reader
    finally:
        read, written = (sum(s.tokens[kind] for s in servers) for kind in ("read", "written"))
        say(f"The server read {read:,} tokens and wrote {written:,}.")


def _together(backends: Sequence[TeacherBackend]) -> TeacherBackend:
    return backends[0] if len(backends) == 1 else Ensemble(backends)
