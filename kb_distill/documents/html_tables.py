"""Lays an HTML table's cells out in rows and columns."""

from collections.abc import Callable

from lxml.html import HtmlElement

from kb_distill.text.tables import MAX_SPANNING_CHARS, row_text

# Spans end here, or a few cells could ask for a table of any size.
_MAX_COLUMNS = 64
_MAX_CELL_CHARS = 2000


def holds_data(table: HtmlElement) -> bool:
    """Old pages and Word documents also use tables to lay out ordinary text."""
    rows = [_cells(row) for row in _rows(table)]
    if table.get("role") == "presentation" or max(map(len, rows), default=0) < 2:
        return False
    placed = [*table.findall("caption"), *(cell for row in rows for cell in row)]
    if sum(map(_length, placed)) < _length(table):
        return False  # text outside the cells would be lost
    if all(cell.tag == "th" for cell in rows[0][1:]) and len(rows[0]) > 1:
        return True
    long = any(_length(cell) > _MAX_CELL_CHARS for row in rows for cell in row)
    return not (long or table.xpath(".//h1 | .//h2 | .//h3 | .//h4 | .//table | .//pre"))


def table_text(table: HtmlElement, text_of: Callable[[HtmlElement], str]) -> str:
    """The rows, with a cell repeated wherever it spans, so that each row stands alone."""
    grid: list[list[str]] = []
    above: dict[int, tuple[str, int]] = {}  # by column: a text, and the last row it reaches
    rows = _rows(table)
    for number, row in enumerate(rows):
        texts = {column: text for column, (text, last) in above.items() if last >= number}
        column = 0
        cells = _cells(row)
        for cell in cells:
            if cell.get("aria-colindex"):  # a grid may leave out its empty cells
                column = max(column, min(_span(cell, "aria-colindex"), _MAX_COLUMNS) - 1)
            while column in texts:
                column += 1
            text = text_of(cell)
            again = text if len(text) <= MAX_SPANNING_CHARS else ""
            down = len(rows) if cell.get("rowspan") == "0" else _span(cell, "rowspan")
            for spanned in range(column, min(column + _span(cell, "colspan"), _MAX_COLUMNS)):
                texts[spanned] = again if len(cells) > 1 else ""
                above[spanned] = (again, number + down - 1)
            texts[column] = text
        grid.append([texts.get(i, "") for i in range(max(texts, default=-1) + 1)])
    head = grid[: sum(row.getparent().tag == "thead" for row in rows)]
    if 1 < len(head) < len(grid) and len({len(row) for row in head}) == 1:
        # Only one line is repeated above a table's later chunks, so it must say everything.
        columns = zip(*head, strict=True)
        grid[: len(head)] = [[" ".join(dict.fromkeys(filter(None, names))) for names in columns]]
    return "\n".join(filter(None, map(row_text, grid)))


def _rows(table: HtmlElement) -> list[HtmlElement]:
    return list(table.xpath("tr | *[not(self::table)]/tr"))


def _cells(row: HtmlElement) -> list[HtmlElement]:
    return [cell for cell in row if cell.tag in ("td", "th")]


def _length(element: HtmlElement) -> int:
    return len("".join(element.text_content().split()))


def _span(cell: HtmlElement, name: str) -> int:
    value = cell.get(name, "").strip()[:6]
    return max(1, int(value)) if value.isdecimal() else 1
