"""Reads a model's licence from its card, and says whether distilling needs the user's consent."""

from dataclasses import dataclass
from pathlib import Path

import yaml
from huggingface_hub import (
    hf_hub_download,
    metadata_load,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError

from kb_distill.core.errors import KBError
from kb_distill.core.progress import printable
from kb_distill.models.hub import ModelRef

_CARD = "README.md"
# The hub's identifiers: https://huggingface.co/docs/hub/repositories-licenses
_PERMISSIVE = {
    *("afl-3.0", "apache-2.0", "bsd", "bsd-2-clause", "bsd-3-clause", "bsd-3-clause-clear"),
    *("bsl-1.0", "cc-by-2.0", "cc-by-2.5", "cc-by-3.0", "cc-by-4.0", "cc0-1.0"),
    *("cdla-permissive-1.0", "cdla-permissive-2.0", "ecl-2.0", "isc", "mit", "ncsa", "pddl"),
    *("postgresql", "unlicense", "wtfpl", "zlib"),
}
# By a part of the identifier.
_TERMS = {
    "llama": "sets terms for models that are trained on its outputs",
    "gemma": "extends its terms to models that are trained on its outputs",
    "-nc": "forbids commercial use",
    "rail": "passes its limits on use to models that are derived from it",
}


@dataclass(frozen=True)
class Licence:
    name: str
    needs_consent: bool
    note: str


OWN_CHOICE = Licence("not stated", False, "your own choice of model, with no card to read")
_UNKNOWN = Licence("unknown", True, "no licence can be read from its model card")


def read_licence(ref: ModelRef) -> Licence | None:
    """None if the model or the network cannot be reached: `hub.pin` says which."""
    if Path(ref.name).is_dir():
        card = Path(ref.name, _CARD)
        return _read_card(card, OWN_CHOICE) if card.is_file() else OWN_CHOICE
    try:
        revision = ref.revision or _cached_revision(ref)
        cached = try_to_load_from_cache(ref.name, _CARD, revision=revision)
        if cached is not None and not isinstance(cached, str):
            return _UNKNOWN  # the cache remembers that there is no card
        card = Path(cached or hf_hub_download(ref.name, _CARD, revision=revision))
    except RemoteEntryNotFoundError:
        return _UNKNOWN
    # The hub's client passes on the errors of whichever HTTP library its release uses.
    except Exception:
        return None
    return _read_card(card, _UNKNOWN)


def require_consent(role: str, ref: ModelRef, licence: Licence) -> None:
    """Refuses a model whose licence needs consent. For use when the user has not given it."""
    if licence.needs_consent:
        where = ref.name if Path(ref.name).is_dir() else f"https://huggingface.co/{ref.name}"
        raise KBError(
            f"The licence of the {role} {ref.name} is {licence.name}: {licence.note}. Read its "
            f"terms at {where}. If they allow your use, run the command again with "
            f"--accept-licence; otherwise choose another {role}."
        )


def _cached_revision(ref: ModelRef) -> str | None:
    """Asking the hub for its newest card would move the cache off the weights that are on disk."""
    try:
        return Path(snapshot_download(ref.name, allow_patterns=[], local_files_only=True)).name
    except OSError, HFValidationError:
        return None


def _read_card(card: Path, without_metadata: Licence) -> Licence:
    try:
        metadata = metadata_load(card)
    except OSError, ValueError, yaml.YAMLError:
        return _UNKNOWN
    if metadata is None:
        return without_metadata
    stated = metadata.get("license")
    listed = stated if isinstance(stated, list) else [stated]
    names = [name.strip().lower() for name in listed if isinstance(name, str) and name.strip()]
    if not names or names == ["unknown"]:
        return _UNKNOWN
    name = ", ".join(names)
    if _PERMISSIVE.issuperset(names):
        return Licence(name, False, "it does not restrict training on the outputs")
    if isinstance(own_name := metadata.get("license_name"), str):
        name = f"{name} ({own_name})"
    name = printable(" ".join(name.split()))[:100]
    terms = (terms for part, terms in _TERMS.items() if part in name.lower())
    return Licence(name, True, f"it {next(terms, 'may restrict training on the outputs')}")
