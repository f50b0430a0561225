"""The recipes' numbers. They are kept apart from torch so that `--help` can show them at once."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    """How every net of an experiment is trained. The defaults are the reference recipe.

    With `anneal`, the learning rate climbs to `learning_rate` and then falls to nothing.
    """

    seeds: int = 5
    temperature: float = 4.0
    alpha: float = 0.7
    epochs: int = 8
    batch_size: int = 256
    learning_rate: float = 1e-3
    anneal: bool = False
    weight_decay: float = 0.0

    def scale_epochs(self, factor: float) -> Settings:
        return replace(self, epochs=max(1, round(self.epochs * factor)))

    def for_fewer_images(self, times_fewer: float) -> Settings:
        """Few images make few steps an epoch, so they get more epochs."""
        return self.scale_epochs(times_fewer**0.5)


# Seeds and epochs are as many as fit in 20 minutes on two cores, or fewer.
DEFAULTS = {
    "reference": Settings(),
    "sweep": Settings(seeds=2),
    "ensemble": Settings(seeds=1, alpha=0.1, epochs=36, learning_rate=5e-3, anneal=True),
    "mutual": Settings(
        seeds=3, temperature=2, alpha=0.5, epochs=5, learning_rate=3e-3, anneal=True
    ),
    "self": Settings(seeds=3, temperature=1, alpha=0.5, epochs=6, learning_rate=3e-3, anneal=True),
    "dataset": Settings(
        seeds=1, temperature=0.2, alpha=0, epochs=8, learning_rate=0.03, anneal=True
    ),
    "compress": Settings(seeds=1, alpha=0.1, epochs=20, learning_rate=5e-3, anneal=True),
    "hinton": Settings(
        seeds=1, temperature=20, alpha=0.1, epochs=44, learning_rate=2e-3, anneal=True
    ),
}
