"""One self-contained HTML page about a version: no script, no request, and no torch to make it."""

from kb_distill.report.page import render

__all__ = ["render"]
