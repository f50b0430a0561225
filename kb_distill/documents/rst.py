"""Reads reStructuredText with docutils, keeping the text of directives that only Sphinx knows."""

import re
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from textwrap import dedent

from docutils import nodes
from docutils.core import publish_doctree
from lxml.html import Element, HtmlElement

from kb_distill.core.progress import listed
from kb_distill.documents.html import parts_of
from kb_distill.documents.parts import Reading, not_followed

_SETTINGS = {
    # A document must not reach other files or the network, nor a docutils.conf allow it to.
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "_disable_config": True,
    "halt_level": 5,
    "doctitle_xform": False,
    "docinfo_xform": False,
    "syntax_highlight": "none",
}
_TAGS = {
    "bullet_list": "ul",
    "enumerated_list": "ol",
    "list_item": "li",
    "literal_block": "pre",
    "doctest_block": "pre",
    "math_block": "pre",
    "line": "div",
    "term": "dt",
    "field_name": "dt",
    "option_group": "dt",
    "option": "span",
    "option_string": "span",
    "option_argument": "span",
    "superscript": "sup",
    "subscript": "sub",
    "table": "table",
    "thead": "thead",
    "tbody": "tbody",
    "row": "tr",
    "entry": "td",
}
_UNSEEN = (nodes.comment, nodes.substitution_definition, nodes.raw, nodes.pending)
_DIRECTIVE = re.compile(
    r"\.\. +([\w:+.-]+?) ?::(.*)((?:\n +:[\w-]+:.*(?:\n +[^\s:].*)*)*)((?s:.*))"
)
# The options that Sphinx prints. The others are settings.
_OPTION = re.compile(r":(type|default|value|synopsis|platform):(.+(?:\n +[^\s:].*)*)")
_CONDITIONS = ("only", "ifconfig")
_PAGE_SETTINGS = {"orphan", "tocdepth", "nosearch", "nocomments", "no-search", "hide-toc"}
_STRUCK = {"strike", "strikethrough", "strike-through", "line-through", "del", "deleted", "s"}
_LIST_TYPES = {"loweralpha": "a", "upperalpha": "A", "lowerroman": "i", "upperroman": "I"}
_NO_TEXT = re.compile(
    r"toctree|index|highlight|(?:\w+:)?currentmodule|raw|image|meta|todo(?:list)?|default-\w+"
    r"|tabularcolumns|test(?:setup|cleanup)|spelling.*|\w+:namespace.*"
)
_CODE = re.compile(r"code|code-block|sourcecode|doctest|test(?:code|output)|math|productionlist")
_ROLE = re.compile(r"(?s):([\w:+.-]+):`[~!]?(.+?)(?:\s<[^<>]*>)?`")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass
class _Missing:
    """What the built page would have besides."""

    files: list[str] = field(default_factory=list)
    docstrings: list[str] = field(default_factory=list)


def read_rst(text: str, path: Path) -> Reading:
    root, missing = Element("html"), _Missing()
    _convert(_parse(text), root, missing)
    warnings = not_followed(path, missing.files)
    if missing.docstrings:
        warnings.append(
            f"{path} takes text from source code with autodoc, and that text is missing: "
            f"{listed(missing.docstrings)}. Ingest the built HTML to include it."
        )
    return Reading(parts_of(root), warnings)


def _parse(text: str) -> nodes.document:
    # The limit also bounds what a substitution may expand to, so it is raised no further.
    longest = max(len(line.expandtabs()) for line in text.split("\n"))
    settings = {"warning_stream": StringIO(), "line_length_limit": max(10_000, longest)}
    return publish_doctree(text, settings_overrides=_SETTINGS | settings)


def _convert(node: nodes.Node, parent: HtmlElement, missing: _Missing) -> None:
    """Adds the node to an HTML tree. Docutils' own writer would read the files of images."""
    if isinstance(node, nodes.Text):
        _add(parent, "span", node.astext())
    elif isinstance(node, nodes.problematic):
        role = _ROLE.fullmatch(node.astext())
        _add(
            parent,
            "del" if role and role[1] in _STRUCK else "span",
            role[2] if role else node.astext(),
        )
    elif isinstance(node, nodes.image):
        _add(parent, "img").set("alt", _CONTROL.sub(" ", node.get("alt", "")))
    elif isinstance(node, nodes.system_message):
        _salvage(node, parent, missing)
    elif isinstance(node, (nodes.footnote_reference, nodes.citation_reference, nodes.label)):
        _add(parent, "dt" if isinstance(node, nodes.label) else "span", f"[{node.astext()}]")
    elif isinstance(node, nodes.Element) and not isinstance(node, _UNSEEN):
        if isinstance(node, nodes.topic) and "contents" in node["classes"]:
            return
        if isinstance(node, nodes.field) and node[0].astext() in _PAGE_SETTINGS:
            return
        wrapper = isinstance(node, (nodes.tgroup, nodes.document))
        element = parent if wrapper else _open(node, parent)
        for child in node.children:
            _convert(child, element, missing)


def _open(node: nodes.Element, parent: HtmlElement) -> HtmlElement:
    plain = "span" if isinstance(node, nodes.Inline) else "p"
    element = _add(parent, _TAGS.get(node.tagname, plain))
    if _STRUCK.intersection(node["classes"]):
        element.tag = "del"
    elif node.get("enumtype") in _LIST_TYPES:
        element.set("type", _LIST_TYPES[node["enumtype"]])
    elif isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
        element.tag = "h1"
        element.set("aria-level", str(sum(1 for _ in element.iterancestors())))
    elif isinstance(node, nodes.title) and isinstance(node.parent, nodes.table):
        element.tag = "caption"
    elif isinstance(node, (nodes.definition, nodes.field_body, nodes.description)):
        element.tag = "dd"
    elif isinstance(node, nodes.Admonition) and node.tagname != "admonition":
        element.text = f"{node.tagname.capitalize()}:"
    elif isinstance(node, nodes.option) and len(parent) > 1:
        element.text = ", "
    elif isinstance(node, nodes.option_argument):
        element.text = node.get("delimiter", " ")
    element.set("start", str(node.get("start", 1)))
    element.set("colspan", str(node.get("morecols", 0) + 1))
    element.set("rowspan", str(node.get("morerows", 0) + 1))
    return element


def _salvage(message: nodes.system_message, parent: HtmlElement, missing: _Missing) -> None:
    """Keeps the source that docutils gave up on, which it quotes in its message."""
    for quoted in message.findall(nodes.literal_block):
        directive = _DIRECTIVE.match(quoted.astext())
        if not directive:
            # After a mere warning, the source is in the tree as well.
            if message["level"] >= 3:
                _add(parent, "pre", quoted.astext())
            continue
        _directive(directive, parent, missing)


def _directive(found: re.Match[str], parent: HtmlElement, missing: _Missing) -> None:
    name, argument, options, body = found.groups()
    argument = argument.strip()
    if source := re.search(r":(?:file|url):(.*)", options):
        missing.files.append(source[1].strip())
    elif name in ("include", "literalinclude"):
        # Those in angle brackets are docutils' own lists of special characters.
        missing.files += [] if argument.startswith("<") else [argument]
    elif name == "autosummary":
        missing.docstrings += body.split()
        _add(parent, "p", ", ".join(body.replace("~", "").split()))
    elif _CODE.fullmatch(name):
        for caption in re.findall(r":caption:(.*)", options):
            _convert(_parse(caption.strip()), parent, missing)
        _add(parent, "pre", f"{argument if name == 'math' else ''}\n{dedent(body)}")
    elif not _NO_TEXT.fullmatch(name):
        if name.startswith("auto"):
            missing.docstrings.append(argument or name)
        label = name if name.startswith(("version", "deprecated")) else ""
        if name not in _CONDITIONS:
            # An escaped space prints nothing, and keeps the argument from opening a block.
            _convert(_parse(f"{label}\\  {argument}"), parent, missing)
        for option, value in _OPTION.findall(options):
            _convert(_parse(f"{option.capitalize()}: {' '.join(value.split())}"), parent, missing)
        _convert(_parse(dedent(body)), parent, missing)


def _add(parent: HtmlElement, tag: str, text: str = "") -> HtmlElement:
    element = Element(tag)
    element.text = _CONTROL.sub(" ", text)
    parent.append(element)
    return element
