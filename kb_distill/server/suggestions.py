"""Questions to offer people, from the book itself."""

import random
import re

from kb_distill.server.deny_list import DenyList
from kb_distill.store import Store
from kb_distill.store.pairs import ASKED
from kb_distill.text.keywords import terms

_COUNT, _LONGEST, _DRAWN = 3, 70, 300
_NUMBERING = re.compile(r"^[\d.]+\s+")


def suggest(store: Store, deny: DenyList, after: str = "") -> list[str]:
    """The teacher's questions, or else summaries of sections. Those nearest `after` come first."""
    # Not the pairs that came from people, whose questions are nobody else's business.
    written = {p.question for p in store.pairs() if p.kind != ASKED and p.review is None}
    if len(written) < _COUNT:
        form = "总结{}" if store.state.language == "zh" else "Summarise “{}”"
        titles = {chunk.section.rpartition(" > ")[2] for chunk in store.chunks() if chunk.section}
        written |= {form.format(_NUMBERING.sub("", title)) for title in titles}
    short = [text for text in written if len(text) < _LONGEST and text not in after]
    drawn, wanted = random.sample(short, min(len(short), _DRAWN)), set(terms(after))
    drawn.sort(key=lambda text: -len(wanted.intersection(terms(text))))
    offered = [text for text in drawn[: 4 * _COUNT] if deny.filter(text) == text][:_COUNT]
    return offered or ["What is this about?"] * bool(store.documents())
