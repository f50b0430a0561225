"""Prompt-lookup decoding: answers are mostly copied, so their next tokens are guessed.

A forward pass checks a run of guesses at once. A wrong guess is discarded, so the reply is what it
would have been without any.
"""

from collections.abc import Sequence

_LONGEST_MATCH = 4
_LOOK_BACK = 500  # tokens, which hold the passage


def share_guesses(sequences: Sequence[list[int]], rows: int) -> list[list[int]]:
    """A guess for each sequence, of at most `rows` tokens in all. Longer matches go first."""
    guesses: list[list[int]] = [[] for _ in sequences]
    found = [_look_up(sequence[-_LOOK_BACK:]) for sequence in sequences] if rows > 0 else []
    for index, (length, following) in sorted(enumerate(found), key=lambda item: -item[1][0]):
        guesses[index] = following[: min(2 * length, rows)]
        rows -= len(guesses[index])
    return guesses


def _look_up(tokens: list[int]) -> tuple[int, list[int]]:
    """How many of the last tokens stand earlier too, and what follows them there."""
    best, after = 0, len(tokens)
    for end in range(len(tokens) - 1, 0, -1):
        length = 0
        while length < min(_LONGEST_MATCH, end) and tokens[end - 1 - length] == tokens[-1 - length]:
            length += 1
        if length > best:
            best, after = length, end
    return best, tokens[after:]
