"""The results of `eval` and `tune`, as people read them in a terminal."""

import textwrap
import unicodedata
from typing import Any

from kb_distill.report import tables
from kb_distill.report.tables import Cell, Table

_MOST_ROWS = 8
_LONGEST_LABEL = 44


def show_evaluation(evaluation: dict[str, Any]) -> str:
    name = evaluation["version"] or "No student yet"
    shown = [
        tables.route_table(evaluation),
        tables.cascade_table(evaluation),
        tables.difference_table(evaluation),
        tables.check_table(evaluation),
        *(table for table in tables.group_tables(evaluation) if len(table.rows) > 1),
    ]
    return "\n\n".join(
        [
            f"{name}: {tables.describe(evaluation)}. Ranges are 95% intervals.",
            *(_table(table, _MOST_ROWS) for table in shown if table.rows),
            *(textwrap.fill(finding, 100) for finding in evaluation["findings"]),
        ]
    )


def show_sweep(result: dict[str, Any]) -> str:
    rows = [
        (
            Cell(f"alpha {c['alpha']:g}, T {c['temperature']:g}" if c["gain"] else "hard labels"),
            [Cell(f"{c['f1']:.1f}"), tables.change(c["gain"])],
        )
        for c in result["candidates"]
    ]
    title = f"{result['steps']} steps each, scored on {result['questions']} calibration pairs"
    lines = [_table(Table(title, ["F1", "Against hard labels"], rows), len(rows)), ""]
    if result["options"]:
        lines += ["To train with the winner:", f"  kb-distill ingest {result['options']}"]
    else:
        lines.append("No winner: the difference is within noise. Keep the options that you have.")
    if result["seeds"] == 1:
        lines.append("With one seed, the intervals leave out the luck of training. Try --seeds 3.")
    return "\n".join(lines)


def _table(table: Table, most: int) -> str:
    def text(cell: Cell) -> str:
        return f"{cell.text} ({cell.note})" if cell.note else cell.text

    def label(cell: Cell) -> str:
        name = " ".join(cell.text.split())
        short = name if len(name) <= _LONGEST_LABEL else f"...{name[3 - _LONGEST_LABEL :]}"
        return text(Cell(short, cell.note))

    rows = [["", *table.columns]] if any(table.columns) else []
    rows += [[label(first), *map(text, cells)] for first, cells in table.rows[:most]]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = [table.title]
    for row in rows:
        padded = (c + " " * (width - _width(c)) for c, width in zip(row, widths, strict=True))
        lines.append("  " + "  ".join(padded).rstrip())
    if table.rows[most:]:
        lines.append(f"  and {len(table.rows) - most} more, in `kb-distill report`")
    return "\n".join(lines)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
