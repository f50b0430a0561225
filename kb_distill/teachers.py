"""Opens the teacher, on this machine or behind a URL, for either of its two jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kb_distill.answering.reader import ModelReader, Reader
from kb_distill.material import Material
from kb_distill.models.hub import ModelRef
from kb_distill.models.language_model import load_model
from kb_distill.privacy.masking import Masker
from kb_distill.progress import say
from kb_distill.prompting import Prompts
from kb_distill.remote.consent import require_confirmed
from kb_distill.store import Store
from kb_distill.teaching.labelling import MOST, unlabelled
from kb_distill.teaching.speaker import LocalSpeaker, Speaker

if TYPE_CHECKING:
    from kb_distill.remote.client import Server

_CHARACTERS_A_TOKEN = 3


def untrained_reader(kb: Path, ref: ModelRef, prompts: Prompts, masker: Masker) -> Reader:
    """The teacher, or the student before distillation, as it answers questions."""
    if not ref.url:
        say(f"Loading {ref.name} ...")
        return ModelReader(load_model(ref.folder()), prompts.answer)
    from kb_distill.remote.teacher import RemoteReader

    return RemoteReader(_server(kb, ref), prompts, masker)


@contextmanager
def open_teacher(
    store: Store, material: Material, ref: ModelRef, prompts: Prompts
) -> Iterator[tuple[Speaker, Reader]]:
    if not ref.url:
        say(f"Loading {ref.name} ...")
        model = load_model(ref.folder())
        yield LocalSpeaker(model), ModelReader(model, prompts.answer)
        return
    from kb_distill.remote.teacher import RemoteReader, RemoteSpeaker, check_context

    server, chunks = _server(store.folder, ref), unlabelled(store)
    if chunks:
        longest = material.chunk(max(chunks, key=lambda chunk: len(chunk.text.encode())).id)
        conversation = prompts.answer(longest, "What does it say?")
        each = sum(len(message.content.encode()) for message in conversation) // _CHARACTERS_A_TOKEN
        most = 2 * MOST * len(chunks)
        say(
            f"Labelling sends {ref.url} at most {most:,} requests, or about {most * each:,} tokens."
        )
        check_context(server, conversation)
    try:
        # Held-out questions are tried on passages that are masked already.
        yield RemoteSpeaker(server), RemoteReader(server, prompts, Masker("", "none"))
    finally:
        say("The server read {read:,} tokens and wrote {written:,}.".format(**server.tokens))


def _server(kb: Path, ref: ModelRef) -> "Server":
    from kb_distill.remote.client import Server

    assert ref.url
    require_confirmed(kb, ref.url)
    return Server(ref.url, ref.name)
