"""Which servers this user has agreed that a knowledge base may talk to.

The record lives outside the knowledge base, so that a copy does not bring it along.
"""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from kb_distill.core.errors import KBError

_AZURE = (".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com")
_NOT_AZURES_BASE = r"(/v1|/openai|/openai/deployments/.*)?/?"


def clean_url(url: str) -> str:
    """The API's base. It is stored, so it may hold no credentials."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise KBError("The teacher's URL must look like http://localhost:11434/v1.")
    host = parts.hostname or ""
    # Azure's portal shows the bare host, or a deployment's URL that works only with its query.
    if host.endswith(_AZURE) and (parts.query or re.fullmatch(_NOT_AZURES_BASE, parts.path)):
        raise KBError(
            f"For Azure, use https://{host}/openai/v1, and the deployment's name as --teacher."
        )
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise KBError("Leave logins and queries out of the URL. The key goes in $OPENAI_API_KEY.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return parts._replace(path=path).geturl()


def confirm(kb: Path, url: str) -> None:
    record = _record(kb, url)
    record.parent.mkdir(parents=True, exist_ok=True)
    record.touch()


def withdraw(kb: Path, url: str) -> None:
    _record(kb, url).unlink(missing_ok=True)


def require_confirmed(kb: Path, url: str) -> None:
    if not _record(kb, url).exists():
        raise KBError(
            f"{kb} may not use the server at {url}: it was copied or moved, its "
            "teacher has changed, or consent was withdrawn. "
            "To let it send questions, passages and $OPENAI_API_KEY there, run "
            "`kb-distill trust URL --kb FOLDER` with that address. `--route student` sends nothing."
        )


def _record(kb: Path, url: str) -> Path:
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    name = hashlib.sha256(os.fsencode(kb.resolve()) + b"\0" + url.encode()).hexdigest()
    return home / "kb-distill" / "trusted" / name
