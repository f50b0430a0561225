"""A hosted teacher's refusal of one text, which says nothing about the key or the next request."""

import re

from kb_distill.core.errors import KBError

# The status is that of any bad request or key, so only each provider's words tell it apart.
_REFUSALS = re.compile(
    r"content_filter|content_policy_violation|ResponsibleAIPolicyViolation"  # Azure
    r"|(?:prompt|input) was flagged|flagged_input"  # OpenAI, OpenRouter
    r"|data_?inspection_?failed"  # Alibaba
    r"|Content Exists Risk",  # DeepSeek
    re.IGNORECASE,
)


class Filtered(KBError):
    """It leaves out the server's own message, which may quote the text."""

    def __init__(self, url: str) -> None:
        super().__init__(
            f"The content filter at {url} refused the question, or a passage that was found for "
            "it. Reword the question, or ask with --route student, which sends nothing."
        )


def is_filtered(error: str) -> bool:
    return bool(_REFUSALS.search(error))
