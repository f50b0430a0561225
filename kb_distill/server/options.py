"""What a user can choose about a server, with the defaults."""

from dataclasses import dataclass
from pathlib import Path

MAX_BODY_BYTES = 1 << 20
MAX_CHAT_BYTES = 50 << 20  # a front end sends the whole conversation every time, photos and all
MAX_UPLOAD_BYTES = 200 << 20


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 8000
    allow_host: tuple[str, ...] = ()
    rate_limit: int = 600  # requests a minute, for each key
    queue: int = 64
    deny: Path | None = None
    log: bool = True
    log_sample: float = 1.0
    log_days: float = 30.0
    candidate: str | None = None
    share: float = 0.2
    watch: Path | None = None
    exclude: tuple[str, ...] = ()  # globs, in the watched folder
