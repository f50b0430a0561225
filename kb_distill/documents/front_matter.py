"""Reads the YAML, TOML or JSON that opens a page of a site."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

import tomli  # which reads TOML 1.1, as tomllib does only from Python 3.15
import yaml

# The first line must be a key, or a document that opens with a rule would lose its first part.
_YAML = (
    r"\s*---[ \t]*\n((?:#.*\n|[ \t]*\n(?=[a-z#]))*[\w\"'.-]+[ \t]*:(?:.*\n)+?|(?:#.*\n)*)"
    r"(?:---|\.\.\.)[ \t]*(?:\n|\Z)"
)
_UNQUOTED = re.compile(r"(?m)^([\w-]+): +(?=\w.*: )")


def _yaml(source: str) -> object:
    """Sites allow what PyYAML does not: tabs, and `title: Part 1: Kites`."""
    source = _UNQUOTED.sub(r"\1: >\n ", source.replace("\t", " "))
    return yaml.load(source, yaml.BaseLoader)  # which makes only strings, lists and maps


_FORMATS: dict[str, Callable[[str], object]] = {
    _YAML: _yaml,
    r"\s*\+\+\+[ \t]*\n((?:.*\n)*?)\+\+\+[ \t]*(?:\n|\Z)": tomli.loads,
    r"(\{\n[ \t]+\"(?=(?:.*\n){0,30}?.*title\")(?:.*\n)+?\})\n": json.loads,
}
_SHOWN = ("subtitle", "description", "summary", "excerpt", "abstract", "intro", "lead")


class FrontMatter(NamedTuple):
    length: int = 0
    title: str = ""
    paragraphs: tuple[str, ...] = ()
    valid: bool = True  # or else the one paragraph is its source


def read_front_matter(text: str) -> FrontMatter:
    for pattern, load in _FORMATS.items():
        if not (found := re.match(pattern, text)):
            continue
        try:
            fields = load(found[1])
        except yaml.YAMLError, ValueError:
            return FrontMatter(found.end(), paragraphs=(found[1].strip(),), valid=False)
        if not isinstance(fields, dict):
            return FrontMatter() if found[1] else FrontMatter(found.end())
        texts = {
            key.lower(): " ".join(value.split())
            for key, value in fields.items()
            if isinstance(value, str)
        }
        paragraphs = dict.fromkeys(filter(None, map(texts.get, _SHOWN)))
        return FrontMatter(found.end(), texts.get("title", ""), tuple(paragraphs))
    return FrontMatter()
