"""The recipe's numbers. They are kept apart from torch so that `--help` can show them at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """How every net of an experiment is trained. The defaults are the reference recipe."""

    seeds: int = 5
    temperature: float = 4.0
    alpha: float = 0.7
    epochs: int = 8
    batch_size: int = 256
    learning_rate: float = 1e-3
