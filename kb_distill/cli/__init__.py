"""The `kb-distill` command. It only parses and prints; importing a module adds its commands."""

from kb_distill.cli import (
    asking,
    building,
    classifying,
    evaluating,
    exporting,
    listing,
    reviewing,
    serving,
    versions,
)
from kb_distill.cli.common import main

__all__ = [
    "asking",
    "building",
    "classifying",
    "evaluating",
    "exporting",
    "listing",
    "main",
    "reviewing",
    "serving",
    "versions",
]
