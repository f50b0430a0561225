"""The command that takes a student or its pairs out of a knowledge base."""

from pathlib import Path

import click

from kb_distill.cli.common import command, show
from kb_distill.core.progress import say
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.store import Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.store.removal import removed_but_seen
from kb_distill.store.versions import find_version, version_folder
from kb_distill.text.prompting import Prompts


@command
@click.argument("kind", metavar="FORMAT", type=click.Choice(["hf", "gguf", "pairs"]))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--bits", type=click.Choice([8, 4]), default=8, help="Of a GGUF's weights.")
@click.option("--version", help="The student to export.  [default: the active one]")
def export(
    kb: KnowledgeBase, as_json: bool, kind: str, out: Path, bits: int, version: str | None
) -> None:
    """Write the student for transformers (hf) or Ollama (gguf), or the pairs, to a new folder."""
    with kb.store() as store:
        if kind == "pairs":
            _export_pairs(store, out)
        else:
            _export_student(store, kind, out, bits, version)
    files = sorted(path.name for path in out.iterdir())
    show(as_json, {"out": str(out), "files": files}, f"Wrote {', '.join(files)} to {out}.")


def _export_pairs(store: Store, out: Path) -> None:
    from kb_distill.export.pairs import export_pairs

    corpus, prompts = MaskedCorpus(store), Prompts(store.folder / "prompts")
    records = [
        {name: getattr(pair, name) for name in ("split", "question", "answer")}
        | {"doc": corpus.masker.mask(chunk.doc), "page": chunk.page}
        | {"messages": [*map(vars, prompts.student(chunk, pair.question)), reply]}
        for pair in corpus.pairs()
        for chunk in [corpus.chunk(pair.chunk)]
        for reply in [{"role": "assistant", "content": pair.answer}]
    ]
    export_pairs(records, out)


def _export_student(store: Store, kind: str, out: Path, bits: int, wanted: str | None) -> None:
    name, version = find_version(store, wanted)
    sources = [document.name for document in store.documents() if version.saw([document.id])]
    sources += removed_but_seen(store, version)
    from kb_distill.export.gguf import export_gguf
    from kb_distill.export.hf import export_hf
    from kb_distill.export.student import Student

    student = Student.of(version_folder(store.folder, name), version, store.state.language)
    if kind == "hf":
        export_hf(student, out, sources)
    else:
        export_gguf(student, out, sources, bits)
    say(
        "The student needs a passage with each question; its model card has the prompt. "
        "Anyone who holds the file can extract what it learned."
    )
