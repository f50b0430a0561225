"""The mnist-core command. Experiments are imported when they run, so `--help` needs no torch."""

import importlib
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from mnist_core import DataError, DivergenceError
from mnist_core.settings import DEFAULTS

PATH = click.Path(path_type=Path)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
def main() -> None:
    """Knowledge distillation on MNIST, small enough to read and to check."""


def _finite(context: click.Context, parameter: click.Parameter, value: float) -> float:
    # click's ranges let nan and inf through.
    if not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value


def _option(name: str, text: str, **details: Any) -> click.Parameter:
    return click.Option([f"--{name}"], help=text, **details)


def _shared_options(name: str) -> list[click.Parameter]:
    folder = partial(_option, type=PATH, metavar="DIR")
    devices = click.Choice(["auto", "cpu", "cuda"])
    return [
        folder(
            "data",
            "Folder of the four idx files, gzipped or not, or with a subfolder of images for each "
            "class. Without it MNIST is downloaded.",
        ),
        folder("out", "Folder for results.json, plots and checkpoints.", default=f"runs/{name}"),
        _option("device", "auto takes a CUDA GPU if there is one.", type=devices, default="auto"),
    ]


def _experiment(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command with the options that every experiment takes, at this one's defaults."""

    def setting(field: str, metavar: str, kind: click.ParamType, text: str) -> click.Parameter:
        default = getattr(DEFAULTS[name], field)
        return _option(field, text, type=kind, metavar=metavar, default=default, callback=_finite)

    count, share = click.IntRange(min=1), click.FloatRange(0, 1)
    positive = click.FloatRange(min=0, min_open=True)
    options = [
        setting("seeds", "N", count, "Repeat with seeds 0 to N-1."),
        setting("temperature", "T", positive, "Softens the probabilities in the loss."),
        setting("alpha", "A", share, "Weight of the labels; the soft targets get the rest."),
        setting("epochs", "N", count, "Passes over the training set."),
        _option(
            "validate",
            "Score on a held-out sixth of the training set, not the test set, to choose settings.",
            is_flag=True,
        ),
    ]
    return main.command(name, params=[*_shared_options(name), *options])


@_experiment("reference")
@click.option(
    "--soft-labels",
    type=PATH,
    metavar="FILE",
    help="Distil from an outside model's probabilities, in a CSV or .npy file, and train no "
    "teacher. The training images then need no labels.",
)
def reference(**options: Any) -> None:
    """Train a teacher, then a student without it and with it.

    Prints the test accuracies and the gain from distillation: after the last step, averaged over
    the last epochs, and for students that see few images.

    \b
    Examples:
      mnist-core reference
      mnist-core reference --data ./mnist --seeds 1 --epochs 2
      mnist-core reference --data ./shapes --soft-labels shapes.csv --alpha 0
    """
    _run("reference", "reference", **options)


@_experiment("sweep")
def sweep(**options: Any) -> None:
    """Map the gain by temperature, alpha and number of images.

    The grid is fixed. --temperature and --alpha set the students of the curve by number of
    images. A student with fewer images gets more than --epochs.
    """
    _run("sweep", "experiments.sweep", **options)


@_experiment("ensemble")
def ensemble(**options: Any) -> None:
    """Distil several teachers into one student.

    Teachers and student see the same augmented images. A teacher gets a quarter of --epochs.
    """
    _run("ensemble", "experiments.ensemble", **options)


@_experiment("mutual")
def mutual(**options: Any) -> None:
    """Let two nets teach each other as they train."""
    _run("mutual", "experiments.mutual", **options)


@_experiment("self")
def self_distillation(**options: Any) -> None:
    """Let a net's deepest exit teach its shallower ones."""
    _run("self", "experiments.self_distillation", **options)


@_experiment("dataset")
def dataset(**options: Any) -> None:
    """Select and synthesise 1, 10 and 50 images a class.

    The options steer the synthesis: --temperature softens its predictions for the real images,
    and --alpha 1 keeps the synthetic labels hard.
    """
    _run("dataset", "experiments.dataset", **options)


@_experiment("compress")
def compress(**options: Any) -> None:
    """Distil, prune and quantise to INT8, in every combination.

    Prints each net's accuracy, size on disk and latency on one CPU thread.
    """
    _run("compress", "experiments.compress", **options)


@_experiment("hinton")
def hinton(**options: Any) -> None:
    """Repeat Hinton, Vinyals and Dean's experiment of 2015.

    It ends with a student that never sees a 3.
    """
    _run("hinton", "experiments.hinton", **options)


@main.command(params=_shared_options("evaluate"))
@click.argument("checkpoint", type=PATH)
@click.option(
    "--teacher",
    type=PATH,
    metavar="FILE",
    help="Whose soft labels to draw by the worst errors. Default: teacher.pt beside CHECKPOINT.",
)
def evaluate(
    checkpoint: Path, teacher: Path | None, data: Path | None, out: Path, device: str
) -> None:
    """Examine a saved net: errors, calibration, robustness and cost.

    \b
    Example:
      mnist-core evaluate runs/reference/student_distill.pt
    """
    from mnist_core.data import load_data
    from mnist_core.evaluate import run_evaluation
    from mnist_core.training import pick_device

    if out.resolve() == checkpoint.resolve().parent and (out / "results.json").exists():
        raise click.ClickException(
            f"This would overwrite the experiment's {out / 'results.json'}. Pass another --out."
        )
    with _explained_errors(out):
        loaded = load_data(data, need_labels=False).to(pick_device(device))
        click.echo(run_evaluation(checkpoint, teacher, loaded, out))
    click.echo(f"Saved to {out}", err=True)


def _run(
    name: str,
    module: str,
    data: Path | None,
    out: Path,
    device: str,
    validate: bool,
    soft_labels: Path | None = None,
    **chosen: Any,
) -> None:
    from mnist_core.data import load_data
    from mnist_core.report import Run
    from mnist_core.soft_labels import run_with_soft_labels
    from mnist_core.training import device_name, pick_device

    experiment = importlib.import_module(f"mnist_core.{module}").run_experiment
    with _explained_errors(out):
        target = pick_device(device)
        loaded = load_data(data, need_labels=soft_labels is None).to(target)
        if soft_labels:
            experiment = partial(run_with_soft_labels, soft_labels=soft_labels)
        elif validate:
            loaded = loaded.for_validation()
        # Found out now, and not after minutes of training.
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
        settings = replace(DEFAULTS[name], **chosen)
        run = Run(settings, out, device_name(target), "validation" if validate else "test")
        click.echo(experiment(loaded, run).table())
    click.echo(f"Saved to {out}", err=True)


@contextmanager
def _explained_errors(out: Path) -> Iterator[None]:
    from torch import OutOfMemoryError

    try:
        yield
    except DataError as error:
        raise click.ClickException(str(error)) from error
    except DivergenceError as error:
        raise click.ClickException(f"{error} Try a --temperature nearer the default.") from error
    except OutOfMemoryError as error:
        raise click.ClickException("The GPU is full. Free it, or pass --device cpu.") from error
    except OSError as error:
        raise click.ClickException(
            f"Cannot write to {out}: {error}. Pass --out a writable folder with free space."
        ) from error
