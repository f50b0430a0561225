"""Soft targets as bytes rather than ids, which lets them cross from one tokenizer to another."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, takewhile

# For each token of an answer: its bytes, and the likeliest tokens with their log-probabilities.
Spelling = list[tuple[bytes, list[tuple[bytes, float]]]]
STOP = b""
FINGERPRINT = "bytes"  # in place of a tokenizer's, for pairs that are stored as a `Spelling`


def to_bytes(spelling: Spelling) -> bytes:
    rows = [(token.hex(), [(t.hex(), p) for t, p in tops]) for token, tops in spelling]
    return json.dumps(rows).encode() if rows else b""


def joined(opinions: Iterable[bytes]) -> bytes:
    """An ensemble's soft targets are a line for each teacher."""
    return b"\n".join(filter(None, opinions))


def opinions(data: bytes, temperature: float) -> list[Spelling]:
    return [from_bytes(line, temperature) for line in data.splitlines()]


def from_bytes(data: bytes, temperature: float) -> Spelling:
    """A server shows only its top tokens, so a temperature can only share out their mass anew."""
    spelling = []
    for token, tops in json.loads(data):
        masses = (sum(math.exp(p / t) for _, p in tops) or 1 for t in (1, temperature))
        scale = math.log(min(next(masses), 1) / next(masses))
        heated = [(bytes.fromhex(top), p / temperature + scale) for top, p in tops]
        spelling.append((bytes.fromhex(token), heated))
    return spelling


def align(
    spelling: Spelling, target: Sequence[int], spelt: Sequence[bytes], ids: Mapping[bytes, int]
) -> list[dict[int, float]]:
    """The teacher's probabilities over the student's ids, at each of the student's `target` tokens.

    `spelt` has the target's bytes, and `ids` is the student's vocabulary. The result is empty where
    the teacher starts no token at that byte, and once it has written something else. An alternative
    counts for the longest student token that begins it.
    """
    pieces = [token for token, _ in spelling]
    said, wanted = b"".join(pieces), b"".join(spelt)
    if said[:1].isspace():  # its first choices are then all a space out
        return [{} for _ in target]
    alike = sum(takewhile(bool, (a == b for a, b in zip(said, wanted, strict=False))))
    starts = dict(zip(accumulate(map(len, pieces), initial=0), spelling, strict=False))
    rows = []
    for label, offset in zip(target, accumulate(map(len, spelt), initial=0), strict=False):
        row: defaultdict[int, float] = defaultdict(float)
        chosen, tops = starts.get(offset, (STOP, [])) if offset <= alike else (STOP, [])
        is_label = said.rstrip() == wanted or offset < offset + len(chosen) <= alike
        for token, log_prob in tops:
            beginnings = (token[:length] for length in range(len(token), 0, -1))
            known = next((ids[b] for b in (beginnings if token else [STOP]) if b in ids), None)
            if (number := label if is_label and token == chosen else known) is not None:
                row[number] += math.exp(log_prob)
        rows.append(dict(row))
    return rows


def average(opinions: Sequence[dict[int, float]]) -> dict[int, float]:
    """Over the teachers that have an opinion on this token, likeliest first."""
    held = [opinion for opinion in opinions if opinion]
    tokens = dict.fromkeys(token for opinion in held for token in opinion)
    means = {token: sum(opinion.get(token, 0) for opinion in held) / len(held) for token in tokens}
    return dict(sorted(means.items(), key=lambda item: -item[1]))
