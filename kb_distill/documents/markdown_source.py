"""Parses Markdown with markdown-it, and adds what it does not give: each token's place."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from typing import Any

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.parser_inline import RuleFuncInlineType
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin

from kb_distill.text.sentences import Span

CALLOUTS = (
    "note|tip|hint|info|important|warning|caution|danger|attention|error|seealso|example"
    "|deprecated|versionadded|versionchanged"
)

# Blocks that run on over blank lines: the opening, the closing, and what they hold. Other HTML is
# parsed as Markdown, since pages mix the two.
_ENCLOSED = [
    (re.compile(opening, re.I), closing, kind)
    for opening, closing, kind in (
        (r"<!--()", "-->", "html_block"),
        (r"<(script|style|pre|textarea)[\s>]", "</@>", "html_block"),
        (r"\{\{?-? ?/\*()", r"\*/ ?-?\}", "html_block"),
        (r"\{%-? *(comment) *-?%\}", r"\{%-? *end@", "html_block"),
        (r"\{\{< *(highlight|code[\w-]*|mermaid)\s(?![^>\n]*/>)", r"\{\{< */ *@ *>\}\}", "listing"),
        (r"\{%-? *(highlight)\s", r"\{%-? *end@[ -]*%\}", "listing"),
    )
]
_MODULE = re.compile(
    r"(?:import(?= [\w*{].* from | \{| ['\"])|export (?:const|let|var|function|default|async|\{))"
    r".*(?:\n.+|\n+[ \t})\]].*)*"
)
_PROSE_FENCE = re.compile(
    rf"mdx-code-block|\{{(?:{CALLOUTS}|admonition|dropdown|tab[\w-]*|card|grid[\w-]*|figure|table"
    r"|margin|sidebar|topic|epigraph|glossary|div|container)\}"
)
_TAB = re.compile(r'(?m)^([ \t]*)===(?=[+!]? ")[+!]?')
# Its spaces would keep it from being a link's definition.
_COMPUTED_URL = re.compile(r"(?<=\]: )\{[{%][^{}\n]*\}\}?")
_INLINE = re.compile(r"`|~~|!\[|\]\[|data:")
_LEAVES = ("paragraph_open", "heading_open", "dt_open", "tr_open", "html_block")
_LISTINGS = ("fence", "code_block", "listing")


class Source:
    def __init__(self, text: str, mdx: bool) -> None:
        self.text, self.mdx = text, mdx
        lengths = (len(line) + 1 for line in text.split("\n"))
        self._starts = [0, *accumulate(lengths)]
        self.env: dict[str, Any] = {"unclosed": set()}
        # MkDocs' tabs are indented as its admonitions are.
        parsed = _TAB.sub(r"\1!!!", text)
        parsed = _COMPUTED_URL.sub(lambda found: found[0].replace(" ", "_"), parsed)
        self.blocks = _parser(mdx).parse(parsed, self.env)
        self.inline = [placed for block in self.blocks for placed in self._inline(block)]
        self.listings = [self.span(block) for block in self.blocks if block.type in _LISTINGS]
        self._rows = {b.map[0] for b in self.blocks if b.type == "tr_open" and b.map}
        # The text with its code blanked, for patterns that must not match there.
        self.prose = text
        self.blank([*self.listings, *(s for s, t in self.inline if t.type == "code_inline")])

    def blank(self, spans: Iterable[Span]) -> None:
        pieces, at = [], 0
        for start, end in sorted(spans):
            if end > (start := max(at, start)):
                pieces += [self.prose[at:start], re.sub(".", "`", self.prose[start:end])]
                at = end
        self.prose = "".join([*pieces, self.prose[at:]])

    def span(self, block: Token) -> Span:
        first, after = block.map or (0, 0)
        after += block.type == "dt_open" and first == after
        return self._starts[first], min(len(self.text), self._starts[after])

    def line(self, offset: int) -> int:
        """From 0."""
        return bisect_right(self._starts, offset) - 1

    def in_row(self, offset: int) -> bool:
        return self.line(offset) in self._rows

    def follows_words(self, offset: int) -> bool:
        start = max(self._starts[self.line(offset)], offset - 80)
        before = re.sub(r"<[^<>]*>|^[^<]*>|\]\([^()]*\)|!\[[^\[\]]*", "", self.text[start:offset])
        return any(map(str.isalpha, before))

    def _inline(self, block: Token) -> list[tuple[Span, Token]]:
        if block.type not in _LEAVES:
            return []
        start, end = self.span(block)
        source = self.text[start:end]
        # Inline parsing is most of the cost, and most paragraphs have nothing that matters here.
        if not (_INLINE.search(source) or ("references" in self.env and "[" in source)):
            return []
        placed: list[tuple[int, int, Token]] = []
        parser = _parser(self.mdx)
        parser.inline.parse(source, parser, self.env | {"source": source, "placed": placed}, [])
        return [((start + left, start + right), token) for left, right, token in placed]


@cache
def _parser(mdx: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"inline_definitions": True, "store_labels": True})
    parser.enable(["table", "strikethrough"]).use(admon_plugin).use(deflist_plugin)
    parser.core.ruler.disable(["inline", "text_join"])
    interrupts = ["paragraph", "reference", "blockquote"]
    parser.block.ruler.at("html_block", _enclosed, {"alt": interrupts})
    parser.block.ruler.at("fence", _fence, {"alt": [*interrupts, "list"]})
    if mdx:
        parser.disable("code").block.ruler.before("table", "mdx", _mdx)
    for name, rule in (
        ("backticks", rules_inline.backtick),
        ("strikethrough", rules_inline.strikethrough.tokenize),
        ("link", rules_inline.link),
        ("image", rules_inline.image),
    ):
        parser.inline.ruler.at(name, _placing(rule))
    # Nothing is rendered, and a data: URL must be recognised in order to be left out.
    parser.validateLink, parser.normalizeLink = (lambda url: True), str  # type: ignore[method-assign,assignment]
    return parser


def _placing(rule: RuleFuncInlineType) -> RuleFuncInlineType:
    def placing(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens) + bool(state.pending)
        if not rule(state, silent):
            return False
        # A picture's label is parsed as a text of its own.
        if silent or len(state.tokens) <= count or state.src is not state.env["source"]:
            return True
        token = state.tokens[count]
        if token.type == "link_open":
            token.meta["length"] = state.md.helpers.parseLinkLabel(state, start) - start
        state.env["placed"].append((start, state.pos, token))
        return True

    return placing


def _enclosed(state: StateBlock, first: int, last: int, silent: bool) -> bool:
    start = state.bMarks[first] + state.tShift[first]
    if state.is_code_block(first) or not state.src.startswith(("<", "{"), start):
        return False
    for opening, closing, kind in _ENCLOSED:
        if not (opened := opening.match(state.src, start)):
            continue
        closing = "(?i)" + closing.replace("@", opened[1])
        # Looked for only once, or each of many openings would search the rest of the page.
        if (closing, last) in state.env["unclosed"]:
            return False
        if not (closed := re.compile(closing).search(state.src, start, state.eMarks[last - 1])):
            state.env["unclosed"].add((closing, last))
            return False
        return silent or _push(state, kind, first, closed.end())
    return False


def _mdx(state: StateBlock, first: int, last: int, silent: bool) -> bool:
    """MDX's imports and exports, and its lines of tags, under which any indent may follow."""
    line = state.src[state.bMarks[first] : state.eMarks[first]].strip()
    if line.startswith("<") and line.endswith(">"):
        return silent or _push(state, "html_block", first, state.eMarks[first])
    found = _MODULE.match(state.src, state.bMarks[first], state.eMarks[last - 1])
    return bool(found and (silent or _push(state, "module", first, found.end())))


def _push(state: StateBlock, kind: str, first: int, end: int) -> bool:
    state.line = first + 1 + state.src.count("\n", state.bMarks[first], end)
    state.push(kind, "", 0).map = [first, state.line]
    return True


def _fence(state: StateBlock, first: int, last: int, silent: bool) -> bool:
    """MyST and Docusaurus also put fences round Markdown."""
    if not rules_block.fence(state, first, last, silent):
        return False
    if not silent and _PROSE_FENCE.match(state.tokens[-1].info.strip()):
        fence, after, limit = state.tokens.pop(), state.line, state.lineMax
        state.lineMax = min(after, first + 1 + fence.content.count("\n"))
        state.push("directive_open", "", 1).map = [first, first + 1]
        state.md.block.tokenize(state, first + 1, state.lineMax)
        state.push("directive_close", "", -1).map = [state.lineMax, after]
        state.line, state.lineMax = after, limit
    return True
