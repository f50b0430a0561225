"""Reads the HTML, MDX components and shortcodes in Markdown for the words that they show."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path

from lxml.html import defs
from markdown_it import MarkdownIt

from kb_distill.documents.html import parse_html, read_html
from kb_distill.documents.html_icons import picture_text, tick_or_cross
from kb_distill.documents.html_styles import STRUCK, has_effect
from kb_distill.documents.markdown_edits import CUT, Edit, Unread, callout_title
from kb_distill.documents.markdown_source import Source

_BRACES = reduce(lambda inner, _: rf"\{{[^{{}}]*(?:{inner}[^{{}}]*)*\}}", range(5), r"\{[^{}]*\}")
_VALUE = rf""""[^"]*"|'[^']*'|{_BRACES}|(?:[^\s"'<>{{}}/]|/(?!>))+"""
_TAG = re.compile(
    rf"<(?<!\\<)(?P<end>/)?(?P<name>[A-Za-z][\w.:-]*|(?=>))"
    rf"(?P<rest>(?:\s+(?:[\w:@.-]+(?:\s*=\s*(?:{_VALUE}))?|{_BRACES})){{0,50}})\s*(?P<lone>/)?>"
)
# Hugo's, and those of Jekyll, GitBook and Markdoc.
_SHORTCODE = re.compile(
    r"\{(?:\{[<%]|%)-?\s*(?P<end>/ ?|end(?=\w))?(?P<name>\w[\w./-]*)(?![\w./-])"
    r"(?P<rest>[^{}]*)[>%]\}\}?"
)
_ARGUMENT = re.compile(rf"(?:([\w:@.-]+)\s*=\s*)?({_VALUE})")
_EXPRESSION = re.compile(
    r"""\{(?:"(?P<double>[^"{}\n]*)"|'(?P<single>[^'{}\n]*)'|(?P<code>(?:props|frontMatter)\.\w+))\}"""
)
_VARIABLE = re.compile(r"\{\{-? *((?:site|page|vars?|variables)\.[\w.]+)[^{}\n]*\}\}")
_RAW = re.compile(r"(\{%-? *raw *-?%\})(?s:.*?)(?:(\{%-? *endraw *-?%\})|\Z)")

_NEW_LINE = f"{CUT}\n{CUT}"  # which goes again if there is nothing beside it
_HTML = defs.tags | {"main", "picture", "template", "dialog", "bdi", "data"}
_BLOCKS = defs.block_tags | {"details", "summary", "section", "figure", "figcaption", "aside"}
_BLOCKS -= {"ins", "del"}
_INLINE_WHOLE = {*STRUCK, "sup", "sub", "math", "svg", "script", "style", "template", "rt", "rp"}
_BLOCK_WHOLE = re.compile(r"table|pre|[uod]l|h[1-6]")
_LABELS = ("title", "label", "header", "heading", "summary", "question", "term", "text", "caption")
_DETAILS = ("type", "default", "description", "subtitle", "content", "message")
_WORDLESS = re.compile(
    r"(?i).*(?:image|img|figure|video|icon|logo|spacer|divider)|youtube|vimeo|tweet|instagram"
    r"|toc\w*|doccardlist|children|raw|br"
)
_CONTROL = re.compile(r"if|ifversion|unless|else|elsif|elif|for|case|when")
_INCLUDES = re.compile(r"(?i)include.*|read-?file|snippet|partial|render|code_sample|codenew")


@dataclass
class _Tag:
    start: int
    end: int
    name: str
    arguments: str
    closes: bool
    lone: bool  # as <br/> is
    partner: _Tag | None = None

    def values(self) -> dict[str, str]:
        """By name, or by place where they have none. Of a JSX expression, only a literal is."""
        values = {}
        for place, (name, value) in enumerate(_ARGUMENT.findall(self.arguments)):
            if not re.match(r"\{(?![\"'`\d])", value):
                values[name.lower() or str(place)] = html.unescape(value.strip("{}\"'`"))
        return values


def tag_edits(source: Source, path: Path) -> Iterator[Edit | Unread]:
    raw = [found for found in _RAW.finditer(source.prose) if found[2]]
    yield from (Edit(*found.span(group)) for found in raw for group in (1, 2))
    source.blank(found.span() for found in raw)
    shortcodes = _paired(source, _SHORTCODE)
    for tag in shortcodes:
        yield from _shortcode(source, tag)
    source.blank((tag.start, tag.end) for tag in shortcodes)
    done = 0
    for tag in _paired(source, _TAG):
        if tag.start < done:
            continue
        if tag.partner and not tag.closes and _is_read_whole(source, tag, path):
            done = tag.partner.end
            yield _whole(source, tag, done, path)
        elif _is_html(tag):
            yield from _html(source, tag)
        elif source.mdx or ((tag.partner or tag.lone) and re.match(r"[A-Z]|\w+-", tag.name)):
            yield from _component(source, tag)
    for found in _VARIABLE.finditer(source.prose):
        if not found[1].endswith("url"):
            yield Unread(found.start(), found[1], "built")
    for found in _EXPRESSION.finditer(source.prose) if source.mdx else ():
        if found["code"]:
            yield Unread(found.start(), found["code"], "built")
        else:
            yield Edit(*found.span(), source.text[found.start() + 2 : found.end() - 2])


def _paired(source: Source, pattern: re.Pattern[str]) -> list[_Tag]:
    tags = []
    unclosed: dict[str, list[_Tag]] = defaultdict(list)
    for found in pattern.finditer(source.prose):
        arguments = source.text[slice(*found.span("rest"))]
        lone = found[0].rstrip(">%} ").endswith("/")
        tags.append(tag := _Tag(*found.span(), found["name"], arguments, bool(found["end"]), lone))
        waiting = unclosed[tag.name.lower()]
        if tag.closes and waiting:
            tag.partner = waiting.pop()
            tag.partner.partner = tag
        elif not (tag.closes or lone):
            waiting.append(tag)
    return tags


def _is_html(tag: _Tag) -> bool:
    """<Table> is a component."""
    return tag.name.lower() in _HTML and (tag.name.islower() or tag.name.isupper())


def _is_read_whole(source: Source, tag: _Tag, path: Path) -> bool:
    name = tag.name.lower() if _is_html(tag) else ""
    if name in _INLINE_WHOLE or _BLOCK_WHOLE.fullmatch(name):
        return True
    if not (name and re.search(r"(?i)style|hidden|face|through", tag.arguments)):
        return False
    page = parse_html(f"<span{_without_jsx(tag.arguments)}>", path)
    return any(map(has_effect, page.iter("span")))


def _whole(source: Source, tag: _Tag, end: int, path: Path) -> Edit:
    """An element as the HTML reader gives it."""
    name, before = tag.name.lower(), source.text[tag.start - 1 : tag.start].strip()
    # What is raised or lowered is written in view of what it follows.
    lead = "" if name not in ("sup", "sub", "math") else re.sub(r"[^\d/]", "x", before)
    markup = source.text[tag.start : end]
    if name not in ("pre", "math", "script", "style", "svg"):
        markup = _SHORTCODE.sub("", markup)
        markup = _TAG.sub(lambda found: _without_jsx(found[0]), markup)
        markup = _renderer().renderInline(markup)
    parts = read_html(lead + markup, path)
    if source.in_row(tag.start) or not (len(parts) > 1 or _BLOCK_WHOLE.fullmatch(name)):
        text = " ".join(word for part in parts for word in part.text.split())
        return Edit(tag.start, end, text.removeprefix(lead))
    return Edit(tag.start, end, parts)


@cache
def _renderer() -> MarkdownIt:
    return MarkdownIt("commonmark").enable("strikethrough")


def _without_jsx(markup: str) -> str:
    """`colSpan={2}` and `style={{fontSize: 0}}`, as HTML has them."""

    def quoted(found: re.Match[str]) -> str:
        value = re.sub("[{}\"'<>]", "", found[0][1:]).replace(",", ";")
        return '="{}"'.format(re.sub("(?<=[a-z])(?=[A-Z])", "-", value))

    return re.sub(f"={_BRACES}", quoted, markup)


def _html(source: Source, tag: _Tag) -> Iterator[Edit]:
    name, values = tag.name.lower(), tag.values()
    in_row, in_sentence = source.in_row(tag.start), source.follows_words(tag.start)
    bare = not (tag.partner or tag.lone or tag.closes or "=" in tag.arguments)
    if bare and name not in ("br", "hr", "wbr") and (in_sentence or in_row or name not in _BLOCKS):
        return  # as in "run it with <input>"
    shown = ""
    link = (tag.partner or tag) if tag.closes else tag
    if name == "img":
        label, file = values.get("alt", ""), values.get("src", "")
        shown = picture_text(label, file, in_cell=in_row, in_sentence=in_sentence)
    elif name == "input" and values.get("type") == "checkbox":
        shown = "☒" if re.search(r"\bchecked", tag.arguments) else "☐"
    elif in_row and tag.partner and tag.partner.start == tag.end:
        shown = values.get("aria-label") or tick_or_cross(values.get("class", ""))
    elif name == "a" and link.partner and "://" in (url := link.values().get("href", "")):
        label = source.text[link.end : min(link.partner.start, link.end + 200)]
        if label.strip() and not re.search("<img|!\\[|://", label):
            shown = f"]({url})" if tag.closes else "["
    elif name == "code":
        shown = "`"
    elif name == "br" or name in _BLOCKS:
        opens_item = not in_sentence and source.text[tag.start - 1] == " " and name != "br"
        shown = " " if in_row else "" if opens_item and not tag.closes else _NEW_LINE
    yield Edit(tag.start, tag.end, shown)


def _shortcode(source: Source, tag: _Tag) -> Iterator[Edit | Unread]:
    hugo = source.text.startswith("{{", tag.start)
    values = tag.values()
    first = next(iter(values.values()), "")
    if _CONTROL.fullmatch(tag.name):
        return  # without its conditions, the branches would read as one statement
    if tag.name in ("ref", "relref", "link", "post_url") and not tag.partner:
        yield Edit(tag.start, tag.end, first)
    elif _INCLUDES.fullmatch(tag.name) and not tag.closes:
        yield Unread(tag.start, values.get("file") or values.get("path") or first, "included")
        yield Edit(tag.start, tag.end)
    elif hugo or tag.partner or tag.lone or not source.follows_words(tag.start):
        yield from _component(source, tag)


def _component(source: Source, tag: _Tag) -> Iterator[Edit | Unread]:
    """Its words are what it encloses, and the arguments that are known to be shown."""
    values = {} if tag.closes else tag.values()
    name = re.sub("(?<=[a-z])(?=[A-Z])", "-", tag.name)
    in_row, in_sentence = source.in_row(tag.start), source.follows_words(tag.start)
    labels = [values[key] for key in _LABELS if values.get(key)]
    if not labels and re.search(r"(?i)tab(?!s|le)|field|param|propert|step|option", name):
        keys = ("name", "path", "query", "body", "value", "0")
        labels = [values[key] for key in keys if tag.partner and key in values][:1]
    if not labels and tag.partner and re.match(r'\s*"', tag.arguments):
        labels = [values["0"]]
    kinds = [*(values.get(key, "") for key in ("type", "style", "color")), tag.name]
    kind = next((kind for kind in kinds if callout_title(kind, "")), "")
    details = [
        f"{key}: {values[key]}" if key in ("type", "default") else values[key]
        for key in _DETAILS
        if values.get(key, kind) != kind and (key != "type" or not any(map(values.get, _LABELS)))
    ]
    required = ["required"] if labels and "required" in values.values() else []
    shown = ", ".join(labels + details + required) if labels or not tag.partner else ""
    shown = "" if tag.closes else callout_title(kind if tag.partner or shown else "", shown)
    if in_row and not shown and not tag.partner:
        shown = tick_or_cross(" ".join([name, *values.values()]))
    if not (tag.partner or tag.closes or _WORDLESS.fullmatch(tag.name)):
        if not shown or re.search(r"=\{[\[{<(]", tag.arguments):
            yield Unread(tag.start, tag.name, "built")
        if not shown and (in_sentence or in_row):
            # Or the sentence would seem whole without it.
            shown = f"[{' '.join([tag.name, *values.values()])[:80]}]"
    if shown and tag.partner:
        shown += " " if in_sentence or in_row else _NEW_LINE
    yield Edit(tag.start, tag.end, shown)
