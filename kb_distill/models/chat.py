"""Turns a conversation into token ids, for generation and for training alike."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from kb_distill.models.chat_format import SLOT, ChatFormat
from kb_distill.text.prompting import Message

# A byte-level vocabulary writes printable bytes as themselves, and the others from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}


class ChatTokenizer:
    """A model's tokenizer and chat template. A control token inside a message stays text."""

    def __init__(self, folder: Path) -> None:
        self._format = ChatFormat(folder)
        self._tokenizer = self._format.tokenizer
        self._controls = {
            token.content: token_id
            for token_id, token in self._tokenizer.get_added_tokens_decoder().items()
            if token.special
        }
        longest_first = sorted(self._controls, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        self._encode = lru_cache(maxsize=256)(self._encode_uncached)
        self.size = self._tokenizer.get_vocab_size()
        self.stop = self._format.stop
        self.stops = {self.stop}
        if (config := folder / "generation_config.json").exists():
            declared = json.loads(config.read_text(encoding="utf-8")).get("eos_token_id") or []
            self.stops |= {declared} if isinstance(declared, int) else set(declared)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two tokenizers only if every id means the same text in both."""
        vocabulary = sorted(self._tokenizer.get_vocab().items())
        return hashlib.sha256(json.dumps([vocabulary, self.stop]).encode()).hexdigest()[:16]

    @cached_property
    def spellings(self) -> dict[int, bytes]:
        """The bytes of each id. A stop token has none, and other control tokens are left out."""
        vocabulary = self._tokenizer.get_vocab()
        byte_level = "\u0120the" in vocabulary  # GPT-2's way to write " the"
        spelt = {number: _spell(token, byte_level) for token, number in vocabulary.items()}
        for number in self._controls.values():
            del spelt[number]
        return spelt | dict.fromkeys(self.stops, b"")

    def encode(self, text: str) -> list[int]:
        return list(self._encode(text))

    def decode(self, tokens: Sequence[int]) -> str:
        spoken = [token for token in tokens if token not in self.stops]
        return self._tokenizer.decode(spoken, skip_special_tokens=False)

    def prompt(self, messages: Sequence[Message], reply_start: str = "") -> list[int]:
        """The ids up to the assistant's reply, and through `reply_start`."""
        return [
            token
            for piece in self._pieces(messages, reply_start)
            for token in ([piece] if isinstance(piece, int) else self._encode(piece))
        ]

    def ends(self, messages: Sequence[Message], text: str) -> list[int]:
        """For each token of the prompt, where it ends, counted from the start of `text` in it.

        A token of any other message gets 0.
        """
        ends = []
        for piece in self._pieces(messages, ""):
            if isinstance(piece, int):
                ends.append(0)
            else:
                offsets = self._tokenizer.encode(piece, add_special_tokens=False).offsets
                start = piece.find(text)
                ends += [end - start if start >= 0 else 0 for _, end in offsets]
        return ends

    def _pieces(self, messages: Sequence[Message], reply_start: str) -> list[int | str]:
        """The template sees only numbered slots, so each control token in its output is its own."""
        skeleton = self._format.skeleton(*(message.role for message in messages))
        texts = [message.content for message in messages] + [reply_start]
        return [
            self._controls.get(piece, SLOT.sub(lambda slot: texts[int(slot[1])], piece))
            for piece in self._control.split(skeleton)
        ]

    def _encode_uncached(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)


def _spell(token: str, byte_level: bool) -> bytes:
    if byte_level and all(character in _BYTES for character in token):
        return bytes(_BYTES[character] for character in token)
    byte = re.fullmatch(r"<0x([0-9A-F]{2})>", token)  # SentencePiece's
    return bytes.fromhex(byte[1]) if byte else token.replace("\u2581", " ").encode()
