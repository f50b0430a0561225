"""Results as people read them in a terminal."""

import textwrap

from kb_distill.results import Answer, Passage, Status
from kb_distill.store import Pair, StoredChunk


def show_answer(answer: Answer) -> str:
    if answer.answer is None:
        return "The documents don't say."
    lines = [answer.answer, ""]
    for source in answer.sources:
        place = _place(source.doc, source.page, source.section, source.printed_page)
        lines += [_indented(f'"{source.quote}"'), f"  {place}"]
    how = f"confidence {answer.confidence:.2f}, {answer.seconds:.1f} s"
    return "\n".join([*lines, f"  Answered by the {answer.answered_by} ({how})"])


def show_passages(passages: list[Passage]) -> str:
    return "\n\n".join(
        f"{rank}. {_place(p.doc, p.page, p.section)} (score {p.score:.1f})\n{_indented(p.text)}"
        for rank, p in enumerate(passages, 1)
    )


def show_chunk(chunk: StoredChunk) -> str:
    return f"[{chunk.id}] {_place(chunk.doc, chunk.page, chunk.section)}\n{_indented(chunk.text)}\n"


def show_pair(pair: Pair) -> str:
    about = f"chunk {pair.chunk}, {pair.kind}, {pair.split}"
    return f"[{pair.id}] {pair.question} ({about})\n{_indented(pair.answer)}"


def show_status(status: Status) -> str:
    rows = {
        "Documents": str(status.documents),
        "Chunks": f"{status.chunks}, of which {status.labelled_chunks} labelled",
        "Pairs": str(status.pairs),
        "Dropped": ", ".join(f"{n} {reason}" for reason, n in status.dropped.items()) or "none",
        **{role.capitalize(): name for role, name in status.models.items()},
        "Version": status.active_version or "none yet, so the teacher answers",
    }
    if status.active_version:
        rows["Threshold"] = (
            f"{status.threshold:.2f}"
            if status.threshold is not None
            else "none: the student was right on too few held-out pairs, so the teacher answers"
        )
    lines = [f"{name:<10} {value}" for name, value in rows.items()]
    if card := status.scorecard:
        lines += [
            "",
            f"F1 on {card['questions']} questions from chunks held out of training",
            f"  Base student       {card['base']:5.1f}",
            f"  Distilled student  {card['student']:5.1f}",
            f"  Teacher            {card['teacher']:5.1f}",
            f"  Cascade            {card['cascade']:5.1f}   "
            f"student share {card['student_share']:.0f}%",
            "The teacher wrote these questions and their answers, which favours it.",
            "Scores on people's questions will differ.",
        ]
    elif status.active_version:
        lines += ["", "No scorecard: there was too little text or time to hold questions out."]
    if status.active_version and status.labelled_chunks < status.chunks:
        lines += ["", "Every chunk is searched. Run ingest again to label more of them."]
    return "\n".join(lines)


def _place(doc: str, page: int | None, section: str | None, printed: str | None = None) -> str:
    where = f"page {page}" if page else None
    if printed and printed != str(page):
        where = f"{where} (printed {printed})"
    return ", ".join(part for part in (doc, where, section) if part)


def _indented(text: str) -> str:
    lines = [
        part
        for line in text.split("\n")
        for part in textwrap.wrap(line, 96, break_on_hyphens=False, break_long_words=False) or [""]
    ]
    return textwrap.indent("\n".join(lines), "  ")
