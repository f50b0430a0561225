"""What `.gitignore` files and the user's own globs leave out of a folder."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec, RegexPattern

from kb_distill.core.errors import KBError


class _Rule(NamedTuple):
    folder: Path
    pattern: RegexPattern
    folders_only: bool


Rules = list[_Rule]  # the first that matches decides


def rules_in(folder: Path) -> Rules:
    """As git does, it passes over a file that it cannot read and a line that it cannot parse."""
    lines = []
    with suppress(OSError):
        if (path := folder / ".gitignore").is_file():
            lines = path.read_text("utf-8-sig", "surrogateescape").splitlines()
    return [
        _Rule(folder, pattern, line.rstrip().endswith("/"))
        for line in reversed(lines)
        if _is_valid(glob := re.sub(r"/\s*$", "", line[:1000]))
        for pattern in GitIgnoreSpec.from_lines([glob]).patterns
    ]


def rules_above(folder: Path) -> Rules:
    """Those of the repository around a folder, unless they ignore it whole: the user named it."""
    chain = [folder, *folder.parents]
    top = next((at for at, above in enumerate(chain) if os.path.lexists(above / ".git")), 0)
    rules = [rule for above in chain[1 : top + 1] for rule in rules_in(above)]
    return [] if is_ignored(folder / "any name at all", rules) else rules


def is_ignored(path: Path, rules: Rules, is_folder: bool = False) -> bool:
    names = {folder: path.relative_to(folder).as_posix() for folder in {r.folder for r in rules}}
    for rule in rules:
        if is_folder or not rule.folders_only:
            found = rule.pattern.match_file(names[rule.folder])
            # A group means a match with a folder above, which a later rule has let back in.
            if found and not found.match.lastgroup:
                return bool(rule.pattern.include)
    return False


class Exclusions:
    """Globs as in a `.gitignore`, which match at any depth, or as paths typed in the shell."""

    def __init__(self, globs: Iterable[str]) -> None:
        inside, absolute = [], []
        for given in [globs] if isinstance(globs, str) else globs:
            glob = os.fspath(given).replace(os.sep, "/")
            if not glob.strip() or not _is_valid(f"**/{glob}"):
                raise KBError(f"--exclude {given!r} is not a glob. Give one such as 'drafts/*.md'.")
            inside.append(glob.removeprefix(".") if glob.startswith(("/", "./")) else f"**/{glob}")
            if "/" in glob.rstrip("/"):
                absolute.append(_from_root(glob))
        self._inside, self._absolute = map(GitIgnoreSpec.from_lines, (inside, absolute))

    def covers(self, path: Path, top: Path, is_folder: bool = False) -> bool:
        """`top` is the folder that was named."""
        ending = "/" * is_folder
        return self._inside.match_file(path.relative_to(top).as_posix() + ending) or (
            bool(self._absolute) and self._absolute.match_file(path.resolve().as_posix() + ending)
        )


def _from_root(glob: str) -> str:
    """The folders before the first wildcard are taken literally, and their links followed."""
    parts = Path(os.path.expanduser(glob)).parts  # noqa: PTH111, as Path's fails on `~draft/`
    literal = next((at for at, part in enumerate(parts) if set(part) & set("*?[")), len(parts))
    start = re.sub(r"[*?\[\]\\]", r"\\\g<0>", Path(*parts[:literal]).resolve().as_posix())
    return "/".join([start.rstrip("/"), *parts[literal:]])


def _is_valid(line: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError, re.error:
        return False
    return True
