"""Finds e-mail addresses, and passes over the other uses of @."""

import re
from collections.abc import Iterator

from kb_distill.privacy.find import ALNUM, LETTER, Find

_DOMAIN = re.compile(
    rf"@(?:[{ALNUM}][{ALNUM}-]{{0,62}}\.){{1,6}}"
    # Not any capitalised word: that is the start of a sentence, or a name in code.
    rf"(?P<ending>[a-z]{{2,24}}(?![{ALNUM}])|[A-Z]{{2,24}}(?![{ALNUM}])|Com|Org|Net|Edu)"
)
_MAILBOX = re.compile(rf"[{ALNUM}](?:[{ALNUM}_+-]|\.(?!\.)|(?<=[{LETTER}])['’](?=[{LETTER}]))*\Z")
_MAX_MAILBOX = 64
# Files and systemd units: logo@2x.png, getty@tty1.service.
_NOT_DOMAINS = {
    *("png", "jpg", "jpeg", "gif", "svg", "webp", "pdf", "js", "css", "json", "html", "txt"),
    *("conf", "gz", "tgz", "log", "service", "socket", "timer", "target", "mount", "slice"),
}
_LOGIN_BEFORE = re.compile(
    r"(?:://(?:[^\s/:@]+:)?"
    r"|\b(?:ssh|sftp|mosh|ssh-copy-id)(?: +-\w+(?: +[^\s-]\S*)?)* +)\Z"
)
# A prompt (host:~$, [user@host dir]$, host$) or a remote path (host:/srv, host:team/repo.git).
# After a space, # opens a comment and $ a price.
_LOGIN_AFTER = re.compile(r":[~/]|:[\w.-]{1,64}/| [\w~/.-]{1,64}\][$#]|[$#] ", re.ASCII)
_COPY_BEFORE = re.compile(r"\b(?:scp|rsync) .*\Z")
_MESSAGE_ID = re.compile(r"(?<=/)\d{5,}\.")  # in a link to a list's archive
_LOGIN_NAMES = {"git", "ec2-user"}


def find_emails(text: str) -> Iterator[Find]:
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        mailbox = _MAILBOX.search(text, max(0, at - _MAX_MAILBOX), at)
        if not mailbox or domain["ending"].lower() in _NOT_DOMAINS or mailbox[0] in _LOGIN_NAMES:
            continue
        start = mailbox.start()
        if not _is_login(text, start, domain.end()) and not _MESSAGE_ID.match(text, start):
            yield Find("email", (start, domain.end()), (start, domain.start("ending")))


def _is_login(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - 100) : start]
    is_copied_to = text.startswith(":", end) and _COPY_BEFORE.search(before)
    return bool(is_copied_to or _LOGIN_BEFORE.search(before) or _LOGIN_AFTER.match(text, end))
