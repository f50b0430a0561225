"""Coordinate ascent over the fields of a frozen dataclass."""

from collections.abc import Callable, Mapping
from dataclasses import replace


def climb[Weights](
    best: Weights, steps: Mapping[str, float], merit: Callable[[Weights], float], clear_gain: float
) -> Weights:
    """Changes one field at a time by its step, and keeps what clearly raises the merit."""
    most, begun = merit(best), None
    while begun != best:
        begun = best
        for name, size in steps.items():
            for step in (size, -size):
                while True:
                    tried = replace(best, **{name: round(getattr(best, name) + step, 2)})
                    if (found := merit(tried)) < most + clear_gain:
                        break
                    best, most = tried, found
                    print(f"{name} = {getattr(best, name)}: {most:.3f}", flush=True)
    return best
