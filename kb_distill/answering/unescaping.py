"""Takes Markdown's escapes out of an answer that was copied from its source."""

import re

from markdown_it import MarkdownIt

from kb_distill.store import StoredChunk

_MARKDOWN = (".md", ".markdown")
_CODE = ("fence", "code_block", "code_inline")
_ESCAPE = re.compile(r"\\([!-/:-@\[\]-`{-~])")
_FENCE = re.compile(r"^ *(?:```|~~~)", re.MULTILINE)
# Of a tool that escapes all punctuation: a full stop that ends a sentence, or a word's hyphen.
_ESCAPED_PROSE = re.compile(r"\w\\\.(?:\s|$)|\w\\[-_]\w| \\\(\w[^\n]*\\\)")


def unescaped(answer: str, chunk: StoredChunk) -> str:
    """In code a backslash is meant, so the answer is left alone wherever it might be code."""
    if not _ESCAPE.search(answer) or not chunk.doc.lower().endswith(_MARKDOWN):
        return answer
    # A long listing is cut into chunks, which may then have one of its fences or neither.
    if len(_FENCE.findall(chunk.text)) % 2 or not _ESCAPED_PROSE.search(chunk.text):
        return answer
    tokens = MarkdownIt("commonmark").parse(chunk.text)
    tokens += [child for token in tokens for child in token.children or []]
    code = "\n".join(token.content for token in tokens if token.type in _CODE)
    if any(word.strip("`") in code for word in answer.split() if _ESCAPE.search(word)):
        return answer
    return _ESCAPE.sub(r"\1", answer)
