"""Who may use the server: keys, host names and rates."""

import hmac
import ipaddress
import re
import secrets
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from kb_distill.core.errors import KBError
from kb_distill.server.options import Options

VARIABLES = {"read": "KB_DISTILL_API_KEY", "admin": "KB_DISTILL_ADMIN_KEY"}
_SHORTEST_OPEN_KEY = 16  # characters, where other machines can try to guess it
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d+)?")


@dataclass(frozen=True)
class Keys:
    by_role: dict[str, str] = field(repr=False)
    generated: list[str]  # roles

    def role(self, authorization: str) -> str | None:
        scheme, _, given = authorization.partition(" ")
        for role, key in self.by_role.items():
            same = hmac.compare_digest(given.strip().encode(), key.encode())
            if same and scheme.lower() == "bearer":
                return role
        return None


def choose_keys(environment: Mapping[str, str], host: str) -> Keys:
    """Generates what is missing, unless the read key is set: a service's output is often kept."""
    given = {role: key for role, name in VARIABLES.items() if (key := environment.get(name))}
    for role, key in given.items():
        if not re.fullmatch(r"[!-~]+", key):
            raise KBError(f"{VARIABLES[role]} must be ASCII without spaces, to fit in a header.")
        if len(key) < _SHORTEST_OPEN_KEY and not is_loopback(host):
            raise KBError(
                f"{VARIABLES[role]} is too easy to guess for a server on {host}. "
                f"Give it at least {_SHORTEST_OPEN_KEY} characters."
            )
    if len({*given.values()}) < len(given):
        raise KBError("The read key is the same as the admin key. Set them to different values.")
    generated = [] if "read" in given else [role for role in VARIABLES if role not in given]
    return Keys(given | {role: secrets.token_urlsafe(24) for role in generated}, generated)


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def host_allowed(header: str, options: Options) -> bool:
    """Shuts out a web page that has pointed its own name at this machine (DNS rebinding)."""
    if not (match := _HOST.fullmatch(header.lower())):
        return False
    host = match[1] or match[2]
    if is_loopback(host) or host in (name.lower() for name in (options.host, *options.allow_host)):
        return True
    on_network = not is_loopback(options.host)
    return on_network and (_address(host) is not None or host == socket.gethostname().lower())


class RateLimit:
    """A token bucket for each key, which holds a minute's worth."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._size, self._clock = per_minute, clock
        self._buckets: dict[str, tuple[float, float]] = {}

    def wait(self, role: str) -> float:
        """Takes a token and returns 0, or else returns the seconds until there is one."""
        now = self._clock()
        tokens, then = self._buckets.get(role, (self._size, now))
        tokens = min(self._size, tokens + (now - then) * self._size / 60)
        if tokens < 1:
            return (1 - tokens) * 60 / self._size
        self._buckets[role] = tokens - 1, now
        return 0


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
