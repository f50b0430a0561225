"""Soft targets as bytes rather than ids, which lets them cross from one tokenizer to another."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

# For each token of an answer: its bytes, and the likeliest tokens with their log-probabilities.
Spelling = list[tuple[bytes, list[tuple[bytes, float]]]]
STOP = b""
FINGERPRINT = "bytes"  # in place of a tokenizer's, for pairs that are stored as a `Spelling`


def to_bytes(spelling: Spelling) -> bytes:
    rows = [(token.hex(), [(t.hex(), p) for t, p in tops]) for token, tops in spelling]
    return json.dumps(rows).encode() if rows else b""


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

    `spelt` has the target's bytes, and `ids` is the student's vocabulary. Where the teacher starts
    no token at that byte, the result is empty. An alternative counts for the longest student token
    that begins it.
    """
    pieces = [token for token, _ in spelling]
    if b"".join(pieces).rstrip() != b"".join(spelt):
        return [{} for _ in target]
    starts = dict(zip(accumulate(map(len, pieces), initial=0), spelling, strict=False))
    rows = []
    for label, offset in zip(target, accumulate(map(len, spelt), initial=0), strict=False):
        row: defaultdict[int, float] = defaultdict(float)
        chosen, tops = starts.get(offset, (STOP, []))
        for token, log_prob in tops:
            beginnings = (token[:length] for length in range(len(token), 0, -1))
            known = next((ids[b] for b in (beginnings if token else [STOP]) if b in ids), None)
            if (number := label if token == chosen else known) is not None:
                row[number] += math.exp(log_prob)
        rows.append(dict(row))
    return rows
