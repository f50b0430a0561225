"""`--help`, with commands and options grouped by what they are for."""

from collections.abc import Iterable, Mapping

import click

_COMMANDS = {
    "Everyday": "ingest ask chat serve status",
    "Documents": "search chunks remove",
    "Quality": "eval report review pairs calibrate",
    "Versions": "versions promote rollback",
    "Training": "tune starter classify trust",
    "Use it elsewhere": "mcp export",
}
_OPTIONS = {
    "ingest": {
        "Documents": "password prune exclude chunk_size mask",
        "Models": "teacher teacher_url student embedder reranker accept_licence",
        "What is learnt": "max_error closed_book learn_from_use",
        "Training": "alpha temperature epochs batch seed ray",
    },
    "serve": {
        "Access": "allow_host rate_limit queue deny",
        "Query log": "log log_sample log_days",
        "A/B trial": "candidate share",
    },
}
_SHARED = "kb as_json threads"


class Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        rows = {n: (n.ljust(width), c.get_short_help_str(200)) for n, c in self.commands.items()}
        _write(formatter, {**_COMMANDS, "More": _rest(rows, _COMMANDS.values())}, rows)


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (p for p in self.get_params(ctx) if isinstance(p, click.Option))
        rows = {p.name or "": row for p in options if (row := p.get_help_record(ctx))}
        groups = {**_OPTIONS.get(self.name or "", {}), "Of every command": _SHARED}
        _write(formatter, {"Options": _rest(rows, groups.values()), **groups}, rows)


def _rest(names: Iterable[str], groups: Iterable[str]) -> str:
    """What no group names is still shown."""
    grouped = " ".join(groups).split()
    return " ".join(name for name in names if name not in grouped)


def _write(
    formatter: click.HelpFormatter, groups: dict[str, str], rows: Mapping[str, tuple[str, str]]
) -> None:
    for heading, names in groups.items():
        if own := [rows[name] for name in names.split() if name in rows]:
            with formatter.section(heading):
                formatter.write_dl(own)
