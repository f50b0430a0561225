"""What can go wrong through no fault of the program. The command prints these without a trace."""


class DataError(Exception):
    """An input cannot be used. The message gives the cause and the remedy."""


class DivergenceError(Exception):
    """The loss stopped being a finite number."""
