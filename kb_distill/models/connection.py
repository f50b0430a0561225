"""The openai client, set up to outlast a server's passing faults, and words for the others."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import openai

from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.models.consent import require_confirmed
from kb_distill.models.content_filter import is_filtered

RETRIES = 4  # the client backs off between them, as Retry-After says
SECONDS = 120.0  # for one reply
_QUOTA_SECONDS = 20  # before each retry, so that together they outlast a quota of a minute


class Connection:
    """With a knowledge base, `kb`, each request first checks that it may still be sent."""

    def __init__(self, url: str, kb: Path | None) -> None:
        self._url, self._kb = url, kb
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        self._has_waited = False
        self.client = openai.OpenAI(
            base_url=url,
            api_key=self._key_with_consent,
            timeout=openai.Timeout(SECONDS, connect=5),
            http_client=openai.DefaultHttpxClient(
                # A redirect would carry the text to an address that the user never named.
                follow_redirects=False,
                event_hooks={"response": [_uncover_error, self._wait_for_quota]},
            ),
        )

    def explain(self, error: Exception, model: str) -> KBError:
        status = getattr(error, "status_code", None)
        if status in (401, 403):
            return KBError(f"{self._url} refused the key. Put the right one in $OPENAI_API_KEY.")
        text = (said(error).replace(self._key, "[key]") if self._key else said(error))[:300]
        if status == 404:
            return KBError(
                f"{self._url} does not know the model {model}, or is not the API's base "
                f"({text}). Check --teacher, and that the URL ends as in /v1."
            )
        if isinstance(error, openai.OpenAIError):
            return KBError(f"The teacher at {self._url} failed ({text}). Check it, and try again.")
        return KBError(f"The reply from {self._url} is not that of an OpenAI-compatible server.")

    def _key_with_consent(self) -> str:
        """The client asks before every attempt, and consent may end while it waits to retry."""
        if self._kb:
            require_confirmed(self._kb, self._url)
        return self._key or "none"

    def _wait_for_quota(self, response: Any) -> None:
        """Without a Retry-After, the client's own retries are over in six seconds."""
        told = "retry-after" in response.headers or "retry-after-ms" in response.headers
        if response.status_code == 429 and not told:
            response.headers["retry-after"] = str(_QUOTA_SECONDS)
            if not self._has_waited:
                self._has_waited = True
                say(f"{self._url} limits the rate of requests. Waiting for its quota ...")


def said(error: Exception) -> str:
    if isinstance(error, openai.APIStatusError):
        return f"{error.status_code} {error.response.text}"
    if isinstance(error, openai.APIError) and error.body:  # an event in a stream
        return json.dumps(error.body, ensure_ascii=False)
    return str(error)


def _uncover_error(response: Any) -> None:
    """Gives a 200 that holds an error the status of that error, by which the client retries.

    A gateway such as OpenRouter sends its 200 before the model behind it has failed.
    """
    if response.status_code != 200 or "event-stream" in response.headers.get("content-type", ""):
        return
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # reported by the reader
        reply = json.loads(response.read())
        choice = (reply.get("choices") or [{}])[0]
        error = reply.get("error") or choice.get("error")
        if error or choice.get("finish_reason") == "error":
            code = str(error.get("code")) if isinstance(error, dict) else ""
            usual = 400 if is_filtered(str(error)) else 502
            response.status_code = int(code) if code.isdigit() and 400 <= int(code) < 600 else usual
