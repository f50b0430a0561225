"""Opens the teacher, on this machine or behind a URL, for either of its two jobs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kb_distill.answering.reader import ModelReader, Reader
from kb_distill.answering.writer import ModelWriter, Writer
from kb_distill.material import Material
from kb_distill.models.hub import ModelRef
from kb_distill.models.language_model import load_model
from kb_distill.privacy.masking import Masker
from kb_distill.progress import say
from kb_distill.prompting import Prompts
from kb_distill.remote.consent import require_confirmed
from kb_distill.store import Store
from kb_distill.teaching.ensemble import Ensemble
from kb_distill.teaching.labelling import most_requests, unlabelled
from kb_distill.teaching.speaker import LocalSpeaker, Speaker
from kb_distill.teaching.teacher import Teacher

if TYPE_CHECKING:
    from kb_distill.remote.client import Server

_CHARACTERS_A_TOKEN = 3


def untrained(kb: Path, ref: ModelRef, prompts: Prompts, masker: Masker) -> tuple[Reader, Writer]:
    """The teacher, or the student before distillation, as it answers questions."""
    if not ref.url:
        say(f"Loading {ref.name} ...")
        model = load_model(ref.folder())
        return ModelReader(model, prompts.answer), ModelWriter(model, prompts)
    from kb_distill.remote.teacher import RemoteReader, RemoteWriter

    server = _server(kb, ref)
    return RemoteReader(server, prompts, masker), RemoteWriter(server, prompts, masker)


def local_teacher(refs: Sequence[ModelRef], prompts: Prompts) -> Teacher:
    """For a worker, which only labels."""
    return Teacher(_together([LocalSpeaker(load_model(ref.folder())) for ref in refs]), prompts)


@contextmanager
def open_teacher(
    store: Store, material: Material, refs: Sequence[ModelRef], prompts: Prompts
) -> Iterator[tuple[Speaker, Reader]]:
    """Of several teachers, all speak and the first reads."""
    if not refs[0].url:
        say(f"Loading {' and '.join(ref.name for ref in refs)} ...")
        models = [load_model(ref.folder()) for ref in refs]
        yield _together(list(map(LocalSpeaker, models))), ModelReader(models[0], prompts.answer)
        return
    from kb_distill.remote.teacher import RemoteReader, RemoteSpeaker, check_context

    servers, chunks = [_server(store.folder, ref) for ref in refs], unlabelled(store)
    if chunks:
        longest = material.chunk(max(chunks, key=lambda chunk: len(chunk.text.encode())).id)
        conversation = prompts.answer(longest, "What does it say?")
        each = sum(len(message.content.encode()) for message in conversation) // _CHARACTERS_A_TOKEN
        most = (1 + len(refs)) * most_requests(store) * len(chunks)
        cost = f"at most {most:,} requests, or about {most * each:,} tokens"
        say(f"Labelling sends {refs[0].url} {cost}.")
        for server in servers:
            check_context(server, conversation)
    try:
        # Held-out questions are tried on passages that are masked already.
        reader = RemoteReader(servers[0], prompts, Masker("", "none"))
        yield _together(list(map(RemoteSpeaker, servers))), reader
    finally:
        read, written = (sum(s.tokens[kind] for s in servers) for kind in ("read", "written"))
        say(f"The server read {read:,} tokens and wrote {written:,}.")


def _together(speakers: Sequence[Speaker]) -> Speaker:
    return speakers[0] if len(speakers) == 1 else Ensemble(speakers)


def _server(kb: Path, ref: ModelRef) -> "Server":
    from kb_distill.remote.client import Server

    assert ref.url
    require_confirmed(kb, ref.url)
    return Server(ref.url, ref.name)
