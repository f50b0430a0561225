"""The mnist-core command. Experiments are imported when they run, so `--help` needs no torch."""

import math
import tempfile
from pathlib import Path

import click

from mnist_core.settings import Settings


def _finite(context: click.Context, parameter: click.Parameter, value: float) -> float:
    # click's ranges let nan and inf through.
    if not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
def main() -> None:
    """Knowledge distillation on MNIST, small enough to read and to check."""


@main.command()
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Folder of the four idx files, gzipped or not. Without it they are downloaded.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="runs/reference",
    metavar="DIR",
    help="Folder for results.json, the plot and the checkpoints.",
)
@click.option(
    "--seeds",
    type=click.IntRange(min=1),
    default=Settings.seeds,
    metavar="N",
    help="Repeat with seeds 0 to N-1.",
)
@click.option(
    "--temperature",
    type=click.FloatRange(min=0, min_open=True),
    callback=_finite,
    default=Settings.temperature,
    metavar="T",
    help="Softens the teacher's and the student's probabilities.",
)
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1),
    callback=_finite,
    default=Settings.alpha,
    metavar="A",
    help="Weight of the labels; the soft targets get the rest.",
)
@click.option(
    "--epochs",
    type=click.IntRange(min=1),
    default=Settings.epochs,
    metavar="N",
    help="Passes over the training set, for each net.",
)
def reference(
    data: Path | None, out: Path, seeds: int, temperature: float, alpha: float, epochs: int
) -> None:
    """Train a teacher, then a student without it and with it.

    Prints the test accuracies and the gain from distillation.

    \b
    Examples:
      mnist-core reference
      mnist-core reference --data ./mnist --seeds 1 --epochs 2
    """
    from mnist_core.data import load_mnist
    from mnist_core.idx import DataError
    from mnist_core.reference import run_reference
    from mnist_core.training import DivergenceError

    settings = Settings(seeds=seeds, temperature=temperature, alpha=alpha, epochs=epochs)
    try:
        mnist = load_mnist(data)
        # Found out now, and not after minutes of training.
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
        results = run_reference(mnist, settings, out)
    except DataError as error:
        raise click.ClickException(str(error)) from error
    except DivergenceError as error:
        raise click.ClickException(f"{error} Try a --temperature from 1 to 20.") from error
    except OSError as error:
        raise click.ClickException(
            f"Cannot write to {out}: {error}. Pass --out a writable folder with free space."
        ) from error
    click.echo(results.table())
    click.echo(f"Saved to {out}", err=True)
