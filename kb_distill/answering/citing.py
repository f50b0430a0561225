"""Finds the sentence that supports an answer."""

import re

from kb_distill.answering.choosing import Reading, supporting_sentence
from kb_distill.evaluation.grounding import is_yes_or_no
from kb_distill.results import Source

_FRAGMENT = 40  # characters; a shorter line, such as a command, is quoted with its lead-in


def cite(reading: Reading) -> Source:
    """The quote is a slice of the chunk, and lies on one page."""
    chunk, answer = reading.hit.chunk, reading.answer
    spans = [sentence.span for sentence in reading.hit.sentences]
    best = supporting_sentence(answer, reading.hit)
    start, end = spans[best]
    anchor = start
    pattern = r"\s+".join(map(re.escape, answer.split()))
    for match in re.finditer(pattern, chunk.text) if pattern and not is_yes_or_no(answer) else ():
        if match.start() < end and start < match.end():
            # An answer of several sentences or steps is quoted whole.
            covered = [span for span in spans if span[0] < match.end() and match.start() < span[1]]
            start, end, anchor = covered[0][0], covered[-1][1], match.start()
            break
    if best and end - start < _FRAGMENT and chunk.text[spans[best - 1][1] - 1] in ":：":
        start = min(start, spans[best - 1][0])

    # In the document a running head or a footnote stands between the halves of a split sentence.
    page = chunk.page_at(anchor)
    if page:
        start = max(start, page.offset)
        end = min([end, *(later.offset for later in chunk.pages if later.offset > anchor)])
    return Source(
        doc=chunk.doc,
        page=page.page if page else None,
        section=chunk.section,
        quote=chunk.text[start:end].strip(),
        printed_page=page.label if page else None,
    )
