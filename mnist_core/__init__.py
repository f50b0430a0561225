"""Knowledge distillation on MNIST. Start at `reference.py`.

These errors are no fault of the program, so the command prints them without a trace.
"""


class DataError(Exception):
    """An input cannot be used. The message gives the cause and the remedy."""


class DivergenceError(Exception):
    """The loss stopped being a finite number."""
