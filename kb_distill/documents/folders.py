"""Finds the documents under some paths, and passes over what is not the user's own."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from mimetypes import guess_type
from pathlib import Path

from kb_distill.core.errors import KBError
from kb_distill.core.progress import listed
from kb_distill.documents.formats import SUPPORTED, format_of, require_format, unreadable
from kb_distill.documents.ignoring import Exclusions, Rules, is_ignored, rules_above, rules_in

_INSTALLED = ("node_modules", "bower_components", "site-packages", "__pycache__")
_INSTALLED_ENDINGS = (".dist-info", ".egg-info")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# Types with text that a user would miss.
_OTHER_DOCUMENT = re.compile(
    r"(?i)\.(?:docm?|dotx|pptm?|ppsx|xls[mb]?|od[sp]|fodt|pages|numbers|wpd|mobi|azw3|djvu|chm|xps"
    r"|eml|msg|mht(?:ml)?|org|textile|(?:media)?wiki|pod|texi|typ|[rq]md|dita|dbk|xml|sgml)"
)


@dataclass
class Found:
    files: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)  # inside the folders, of no supported type
    failures: list[str] = field(default_factory=list)  # a message for each unreadable folder
    # Documents and whole folders that a glob or a `.gitignore` names, or that hold packages.
    excluded: list[Path] = field(default_factory=list)

    def notes(self) -> list[str]:
        """What was passed over, for the user."""
        kinds = [f"{n:,} {kind}" for kind, n in count_by_type(self.skipped).items()]
        documents = [p.name for p in self.skipped if _OTHER_DOCUMENT.fullmatch(p.suffix)]
        advice = f" Save documents such as {documents[0]} as PDF or DOCX." if documents else ""
        skipped = f"Skipped, not of a supported type: {listed(kinds, 10)}.{advice}"
        names = listed(list(dict.fromkeys(path.name for path in self.excluded)), 10)
        excluded = f"Passed over (--exclude, .gitignore or installed packages): {names}."
        return [skipped] * bool(kinds) + [excluded] * bool(names)


def find_documents(paths: Iterable[Path], exclude: Iterable[str] = ()) -> Found:
    """The supported files among `paths` and inside its folders, but for those that a glob names."""
    paths, exclusions, found = list(paths), Exclusions(exclude), Found()
    errors: list[OSError] = []
    for path in paths:
        try:
            if path.is_dir():
                _walk(path, exclusions, found, errors)
            elif not path.exists():
                raise KBError(f"{path} does not exist. Check the path and its spelling.")
            elif exclusions.covers(path, path.parent):
                found.excluded.append(path.resolve())
            else:
                require_format(path.resolve())
                found.files.append(path.resolve())
        except OSError as error:
            raise unreadable(Path(error.filename or path), error) from error
    files = set(found.files)
    found = Found(
        sorted(files),
        sorted(set(found.skipped) - files, key=lambda path: (_rank(path.suffix.lower()), path)),
        sorted({str(unreadable(Path(error.filename), error)) for error in errors}),
        sorted(set(found.excluded) - files - {path.resolve() for path in paths if path.is_dir()}),
    )
    if not files:
        where = ", ".join(map(str, paths)) or "an empty list of paths"
        nothing = f"Found no documents in {where}. Give {SUPPORTED} files, or their folder."
        raise KBError("\n".join([*found.failures, *found.notes(), nothing]))
    return found


def count_by_type(paths: Sequence[Path]) -> dict[str, int]:
    """Documents come first and pictures last, and otherwise the most numerous first."""
    counts = Counter(path.suffix.lower() or "without an extension" for path in paths)
    return dict(sorted(counts.items(), key=lambda kind: (_rank(kind[0]), -kind[1], kind[0])))


def _rank(suffix: str) -> int:
    is_media = (guess_type(f"a{suffix}")[0] or "").startswith(("image", "audio", "video", "font"))
    return 0 if _OTHER_DOCUMENT.fullmatch(suffix) else 2 if is_media else 1


def _walk(top: Path, exclusions: Exclusions, found: Found, errors: list[OSError]) -> None:
    top = top.resolve()
    seen = set()
    inherited: dict[Path, Rules] = {top: rules_above(top)}
    for name, folders, names in os.walk(top, onerror=errors.append, followlinks=True):
        parent, real = Path(name), Path(name).resolve()
        rules = inherited.pop(parent)
        is_environment = parent != top and any(m in _ENVIRONMENT_MARKS for m in folders + names)
        # Links to folders can form a loop, and a knowledge base's own reports are not documents.
        if real in seen or "kb.sqlite" in names or is_environment:
            found.excluded += [real] * is_environment
            folders.clear()
            continue
        seen.add(real)
        rules = rules_in(parent) + rules if ".gitignore" in names else rules
        for folder in _visible(parent, folders):
            installed = folder.name in _INSTALLED or folder.name.endswith(_INSTALLED_ENDINGS)
            if installed or is_ignored(folder, rules, True) or exclusions.covers(folder, top, True):
                found.excluded.append(real / folder.name)
            else:
                inherited[folder] = rules
        folders[:] = sorted(folder for folder in folders if parent / folder in inherited)
        for path in _visible(parent, names):
            try:
                # Not a broken link or a pipe, and not a link that would lose its type.
                is_document = path.is_file() and format_of(path.resolve()) is not None
            except OSError as error:
                errors.append(error)
                continue
            if is_ignored(path, rules) or exclusions.covers(path, top):
                found.excluded += [real / path.name] * is_document
            elif is_document:
                found.files.append(path.resolve())
            else:
                found.skipped.append(real / path.name)


def _visible(parent: Path, names: list[str]) -> Iterator[Path]:
    # Office keeps a lock file, ~$name.docx, beside a document that is open.
    return (parent / name for name in names if not name.startswith((".", "~$", "__MACOSX")))
