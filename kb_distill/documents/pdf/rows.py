"""Turns a table's cells into lines, one for each row, that flow with the rest of the page."""

from dataclasses import replace

from kb_distill.documents.pdf.lines import Line, Row, without_words

Cells = list[tuple[Line, ...]]  # one row


def rows_by_baseline(columns: Cells) -> list[Cells]:
    """Rows without rules between them: each line of the first column opens one."""
    openers = columns[0]
    rows: list[Cells] = [[() for _ in columns] for _ in openers]
    for column, lines in enumerate(columns):
        for line in lines:
            above = sum(opener.y > line.y - 0.5 * line.size for opener in openers)
            rows[max(0, above - 1)][column] += (line,)
    return rows


def row_lines(rows: list[Cells]) -> list[Line]:
    lines = []
    for number, cells in enumerate(rows):
        inside = [line for cell in cells for line in cell]
        row = Row(tuple(tuple(map(without_words, cell)) for cell in cells), number, len(rows))
        lines.append(
            replace(
                max(inside, key=lambda line: len(line.text)),
                text=" ".join(line.text for line in inside),
                left=min(line.left for line in inside),
                right=max(line.right for line in inside),
                bold=all(line.bold for line in inside),
                tabular=True,
                words=(),
                row=row,
            )
        )
    return lines
