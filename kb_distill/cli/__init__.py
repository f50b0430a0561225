"""The `kb-distill` command. It only parses and prints; importing a module adds its commands."""

from kb_distill.cli import asking, building, listing, versions
from kb_distill.cli.common import main

__all__ = ["asking", "building", "listing", "main", "versions"]
