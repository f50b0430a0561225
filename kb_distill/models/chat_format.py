"""What transformers makes of a model's tokenizer and chat template.

Importing it takes longer than answering a question, so what it says is kept on disk.
"""

import json
import re
import threading
from datetime import date
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, Tokenizer

from kb_distill.core.errors import KBError
from kb_distill.models.keeping import kept_text, key_of

SLOT = re.compile("\ue000(\\d+)\ue001")
_IMPORTING = threading.Lock()  # transformers swaps its module, which a second thread can miss
_LAYOUT = 1  # raising it makes every kept copy stale
# For templates that state it. The real date would change replies, and void the examples' cache.
_TODAY, _NOW = date(2025, 7, 1), re.compile(r"""strftime_now\((['"])(.*?)\1\)""")
_TAG = re.compile(r"<.+>$")


class ChatFormat:
    def __init__(self, folder: Path) -> None:
        files = sorted(p for p in folder.iterdir() if p.suffix in (".json", ".jinja", ".model"))
        self._folder, self._key = folder, key_of(files, _LAYOUT, tokenizers.__version__)
        described = kept_text(self._key, "tokenizer", lambda: self._own.backend_tokenizer.to_str())
        self.tokenizer = Tokenizer.from_str(described)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.tokenizer.encode_special_tokens = True
        self.stop = int(kept_text(self._key, "stop", lambda: str(self._own.eos_token_id)))
        self.skeleton = cache(self._skeleton)

    def _skeleton(self, *roles: str) -> str:
        """A prompt with a numbered `SLOT` for each message, and a last one for the reply."""

        def render() -> str:
            template = self._own.get_chat_template()
            rendered = self._own.apply_chat_template(
                [{"role": role, "content": f"\ue000{i}\ue001"} for i, role in enumerate(roles)],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
                chat_template=_NOW.sub(lambda now: json.dumps(_TODAY.strftime(now[2])), template),
            )
            return f"{rendered}\ue000{len(roles)}\ue001"

        return kept_text(self._key, "".join(role[0] for role in roles), render)

    @cached_property
    def _own(self) -> Any:
        with _IMPORTING:
            import transformers

            # The Auto class imports all of transformers' model code, which takes seconds.
            ready_made = (self._folder / "tokenizer.json").exists()
            kind = getattr(
                transformers, "PreTrainedTokenizerFast" if ready_made else "AutoTokenizer"
            )
        own = kind.from_pretrained(self._folder)
        if not (own.chat_template and own.is_fast and own.eos_token):
            raise KBError(
                f"The model in {self._folder} has no chat template, stop token or tokenizer.json. "
                "Choose an instruction-tuned model, such as HuggingFaceTB/SmolLM2-360M-Instruct."
            )
        # Such as <think>, which some tokenizers would otherwise find in a document too.
        added = own.added_tokens_decoder.values()
        tags = [token.content for token in added if not token.special and _TAG.match(token.content)]
        own.add_tokens([AddedToken(tag, special=True) for tag in tags], special_tokens=True)
        return own
