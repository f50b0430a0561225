"""Writes anydoc's model of a document as HTML."""

import re
from collections.abc import Iterable
from html import escape

import anydoc

from kb_distill.documents.office import runs
from kb_distill.documents.office.numerals import numeral
from kb_distill.documents.office.rtf import shown_in_rtf

_TAGS = str.maketrans(
    {
        runs.RAISED: "<sup>",
        runs.RAISED_END: "</sup>",
        runs.LOWERED: "<sub>",
        runs.LOWERED_END: "</sub>",
        runs.LABEL: "",
        runs.LABEL_END: " ",
    }
)
_LABELLED = re.compile(f"<p>{runs.LABEL}([^{runs.LABEL_END}]*){runs.LABEL_END}")
_NUMERALS = {
    "lower_alpha": "lowerLetter",
    "upper_alpha": "upperLetter",
    "lower_roman": "lowerRoman",
    "upper_roman": "upperRoman",
}
# What Word and Writer call the targets of a table of contents.
_CONTENTS_ANCHOR = ("_Toc", "__RefHeading")
# Contracts set whole clauses in heading styles, for the sake of their numbers.
_CLAUSE = re.compile(r"(?s).{150,}[^?？]|.{60,}[.;:]|.{20,}[。；：]")


class Markup:
    def __init__(self, document: anydoc.Document, kind: anydoc.Format) -> None:
        self._document, self._kind = document, kind
        self._notes = {note.id: note for note in document.notes}
        self._numbers: dict[str, int] = {}
        self._waiting: list[str] = []

    def html(self) -> str:
        """Each note is at the end of the section that cites it, as in a PDF's chunks."""
        pieces = []
        for block in self._document.blocks:
            pieces += [self._due_notes() if self._is_heading(block) else "", self._block(block)]
        text = "".join([*pieces, self._due_notes()])
        # Word cuts a run wherever it was edited, even inside an exponent.
        for seam in (runs.RAISED_END + runs.RAISED, runs.LOWERED_END + runs.LOWERED):
            text = text.replace(seam, "")
        return text.translate(_TAGS)

    def _is_heading(self, block: anydoc.Block) -> bool:
        return block.kind == "heading" and (
            self._kind == "pptx" or not _CLAUSE.fullmatch(_plain(block.content).strip())
        )

    def _due_notes(self) -> str:
        pieces = []
        for key in self._waiting:  # which grows if a note cites another
            body = self._blocks(self._notes[key].blocks).removeprefix("<p>")
            pieces.append(f"<p>[{self._numbers[key]}] {body}")
        self._waiting = []
        return "".join(pieces)

    def _blocks(self, blocks: Iterable[anydoc.Block] | None) -> str:
        return "".join(map(self._block, blocks or ()))

    def _block(self, block: anydoc.Block) -> str:
        if (table := block.table) is not None:
            return self._table(table)
        if (items := block.list) is not None:
            return self._list(items)
        if block.kind == "code_block":
            return f"<pre>{escape(block.text or '')}</pre>"
        if block.kind == "math":
            return f"<p>${escape(block.text or '')}$</p>"
        if self._is_heading(block):
            return f'<h1 aria-level="{block.level}">{self._inlines(block.content)}</h1>'
        if content := block.content:
            return "" if _is_contents_entry(content) else f"<p>{self._inlines(content)}</p>"
        return self._blocks(block.blocks)

    def _inlines(self, inlines: Iterable[anydoc.Inline] | None) -> str:
        return "".join(map(self._inline, inlines or ()))

    def _inline(self, inline: anydoc.Inline) -> str:
        if (style := inline.style) is not None:
            text = "" if style.strike else inline.text or ""
            return escape(shown_in_rtf(text, style) if self._kind == "rtf" else text)
        if (key := inline.note_id) is not None and key in self._notes:
            if key not in self._numbers:
                self._numbers[key] = len(self._numbers) + 1
                self._waiting.append(key)
            return f"[{self._numbers[key]}]"
        match inline.kind:
            case "line_break":
                return "<br>"
            case "math":
                return f"${escape(inline.text or '')}$"
            case "checkbox":
                return "☒ " if inline.checked else "☐ "
            case "image":
                return f'<img alt="{escape(inline.alt or "")}">'
        return self._inlines(inline.content)

    def _list(self, items: anydoc.List) -> str:
        pieces = []
        for number, item in enumerate(items.items, items.start):
            body, label = self._blocks(item.blocks), "-"
            if counted := _LABELLED.match(body):
                body, label = "<p>" + body[counted.end() :], counted[1]
            elif items.marker != "bullet":
                usual = f"{numeral(number, _NUMERALS.get(items.marker, 'decimal'))}."
                label = escape(item.marker_label or usual)
            pieces.append(f'<li data-label="{label}">{body}</li>')
        return f"<ul>{''.join(pieces)}</ul>"

    def _table(self, table: anydoc.Table) -> str:
        grid = [[slot.cell for slot in row] for row in table.grid]
        rows = [[(cell, self._blocks(cell.blocks)) for cell in row if cell] for row in grid]
        titles, headers = [], table.header_rows
        if self._kind in ("xlsx", "csv"):
            filled = [[text for _, text in row if text not in ("", "<p></p>")] for row in rows[:20]]
            first = _header_row([len(texts) for texts in filled])
            titles = ["".join(texts).replace("</p><p>", " ") for texts in filled[:first]]
            rows = rows[first:]
            # A header that groups columns goes on in the next row, which names no item.
            grouped = any(text and cell.col_span > 1 for row in rows[:1] for cell, text in row)
            below = grid[first + 1][0] if grouped and len(rows) > 1 and grid[first + 1] else None
            headers = 1 + (grouped and not (below and self._blocks(below.blocks)))
        elif any("<h1" in text for row in rows for _, text in row):
            headers = 0  # it only lays out the page
        head, body = _rows(rows[:headers], "th"), _rows(rows[headers:], "td")
        return f"{''.join(titles)}<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def _rows(rows: list[list[tuple[anydoc.Cell, str]]], tag: str) -> str:
    def written(cell: anydoc.Cell, text: str) -> str:
        spans = f' colspan="{cell.col_span}" rowspan="{cell.row_span}"'
        return f"<{tag}{spans * (cell.col_span * cell.row_span > 1)}>{text}</{tag}>"

    return "".join(f"<tr>{''.join(written(*cell) for cell in row)}</tr>" for row in rows)


def _header_row(widths: list[int]) -> int:
    """A title or a date above a sheet's header would be repeated in its place.

    `widths` counts the filled cells in each of the first rows.
    """
    full = next((at for at, width in enumerate(widths) if 2 * width > max(widths)), 0)
    after_gap = max((at for at in range(full) if not widths[at]), default=0)
    return next((at for at in range(after_gap, len(widths)) if widths[at] > 1), 0)


def _plain(inlines: Iterable[anydoc.Inline] | None) -> str:
    return "".join(inline.text or _plain(inline.content) for inline in inlines or ())


def _is_contents_entry(content: list[anydoc.Inline]) -> bool:
    targets = [inline.target for inline in content if inline.target or (inline.text or "").strip()]
    return bool(targets) and all(t and t.value.startswith(_CONTENTS_ANCHOR) for t in targets)
