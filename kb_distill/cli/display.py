"""Results as people read them in a terminal."""

import textwrap
from pathlib import Path

from kb_distill.core.progress import listed
from kb_distill.core.results import Passage, Removed, Scorecard, Status, VersionInfo
from kb_distill.store import Pair, StoredChunk
from kb_distill.text.wording import places

_SOURCES = {
    "pairs": "held-out pairs",
    "questions": "of your questions",
    "public": "public questions",
}
_FEWEST = 10  # questions, below which a rate says nothing


def show_passages(passages: list[Passage]) -> str:
    return "\n\n".join(
        f"{rank}. {places([p])} (score {p.score:.1f})\n{indented(p.text)}"
        for rank, p in enumerate(passages, 1)
    )


def show_chunk(chunk: StoredChunk) -> str:
    return f"[{chunk.id}] {places([chunk])}\n{indented(chunk.text)}\n"


def show_pair(pair: Pair) -> str:
    about = f"chunk {pair.chunk}, {pair.kind}, {pair.split}"
    return f"[{pair.id}] {pair.question} ({about})\n{indented(pair.answer)}"


def show_status(status: Status) -> str:
    answering = status.active_version or (
        "the starter, which needs no training" if status.starter else None
    )
    rows = {
        "Documents": str(status.documents),
        "Chunks": f"{status.chunks}, of which {status.labelled_chunks} labelled",
        "Pairs": _pairs(status),
        **{role.capitalize(): name for role, name in status.models.items()},
        "Version": answering or "none yet, so the teacher answers",
    }
    for role, licence in status.licences.items():
        rows[role.capitalize()] += f" (licence: {licence})"
    if answering:
        rows["Threshold"] = _threshold(status)
    if status.drift:
        rows["Drift"] = status.drift["summary"]
    lines = [_readiness(status), "", *(f"{name:<10} {value}" for name, value in rows.items())]
    if status.scorecard and status.scorecard["questions"] >= _FEWEST:
        lines += ["", *_scorecard(status.scorecard)]
    if status.seen_removed:
        seen = f"The student has seen {listed(status.seen_removed)}, which you removed."
        lines += ["", f"{seen} Run ingest to train one that has not."]
    elif status.outdated:
        lines += ["", "The student learnt from text or pairs that have changed. Run ingest."]
    elif status.documents and status.unfinished:
        further = "again to label and train further" if status.pairs else "to distil a student"
        lines += ["", f"Every chunk is searched. Run ingest {further}."]
    elif status.active_version and status.threshold is None:
        lines += [
            "",
            "Labelling and training are complete. More text, or a larger --student, may help.",
        ]
    if status.detached_pairs:
        lost = f"{status.detached_pairs} of your pairs no longer fit the text, and are not in use."
        lines += ["", f"{lost} `kb-distill review --detached` lists them."]
    return "\n".join(lines)


def _readiness(status: Status) -> str:
    """Whether it can be asked, and what training gained."""
    if not status.documents:
        return "Not ready: there are no documents. Run `kb-distill ingest PATH`."
    if not (status.active_version or status.starter):
        return "Ready, though slow: there is no student yet, so the teacher reads every fact."
    ready = "Ready, with the starter" if status.starter else "Ready"
    card = status.scorecard or {}
    if not (card or status.active_version or status.pairs):
        return f"{ready}."
    if (count := card.get("questions", 0)) < _FEWEST:
        return f"{ready}; too few questions were held out ({count}) to tell what training gained."
    before = "the starter" if "starter" in card else "the base student"
    if not (gain := card.get("gain")):
        return f"{ready}."
    low, high = gain["interval"]
    interval = f"95% interval {round(low)} to {round(high)}"
    amount = f"{round(gain['value']):+} F1 against {before} ({interval})"
    verdict = "helped" if low > 0 else "did harm" if high < 0 else "made no clear difference"
    return f"{ready}; training {verdict}: {amount}."


def _pairs(status: Status) -> str:
    reasons = ", ".join(f"{count} {reason}" for reason, count in status.dropped.items())
    left_out = f" (drafts of the teacher's that were not kept: {reasons})" if reasons else ""
    return f"{status.pairs}{left_out}"


def show_version(version: VersionInfo) -> str:
    card = version.scorecard
    facts = [
        (version.created or "")[:10],
        version.student,
        f"{version.pairs} pairs",
        f"F1 {card['student']:.1f} on {card['questions']} held out" if card else "",
        "no threshold" if version.threshold is None else f"threshold {version.threshold:.2f}",
        "learnt from text or pairs that have since changed" if version.outdated else "",
    ]
    return f"{'*' if version.active else ' '} {version.name:<4} {', '.join(filter(None, facts))}"


def show_removed(removed: Removed) -> str:
    lines = [f"Removed {removed.path}, with {removed.chunks} chunks and {removed.pairs} pairs."]
    if removed.purged:
        lines.append(f"Deleted {', '.join(removed.purged)}, which had learnt from it.")
    if removed.seen_by:
        lines.append(
            f"{', '.join(removed.seen_by)} learnt from it. `kb-distill ingest` trains a student "
            "that has not, and this command with --purge deletes those."
        )
    if Path(removed.path).exists():
        lines.append("The file is untouched: ingesting it or its folder would add it again.")
    return "\n".join(lines)


def _threshold(status: Status) -> str:
    found = status.calibration or {}
    if status.threshold is None:
        reason = found.get("reason") or "it was right on too few held-out pairs"
        return f"none, so the teacher answers. The student is not trusted: {reason}."
    source = _SOURCES[found["source"]]
    text = f"{status.threshold:.2f}, set on {found['questions']} {source}"
    if found["source"] == "pairs" and "starter" in (status.scorecard or {}):
        text = text if found["max_error"] else f"{status.threshold:.2f}, the starter's"
    if found["max_error"]:
        text += f"; with 95% confidence, at most {found['max_error']:.0%} wrong on such questions"
    return text


def _scorecard(card: Scorecard) -> list[str]:
    lines = [
        f"F1 on {card['questions']} questions from chunks held out of training",
        f"  Starter            {card['starter']:5.1f}"
        if "starter" in card
        else f"  Base student       {card['base']:5.1f}",
        f"  Distilled student  {card['student']:5.1f}",
        f"  Teacher            {card['teacher']:5.1f}",
    ]
    if "cascade" in card:
        share = f"student share {card['student_share']:.0f}%"
        lines.append(f"  Cascade            {card['cascade']:5.1f}   {share}")
    unaided = card["questions"] * card.get("student_share", 0) / 100
    if round(unaided) >= _FEWEST and (ends := card.get("error_interval")):
        interval = "95% interval {:.0f} to {:.0f}".format(*ends)
        lines.append(
            f"Of the student's unaided answers {card['error']:.0f}% were wrong ({interval})."
        )
    return [
        *lines,
        "The teacher wrote these questions and their answers, which favours it. People's questions",
        "are harder: `kb-distill eval` scores yours.",
    ]


def indented(text: str) -> str:
    lines = [
        part
        for line in text.split("\n")
        for part in textwrap.wrap(line, 96, break_on_hyphens=False, break_long_words=False) or [""]
    ]
    return textwrap.indent("\n".join(lines), "  ")
