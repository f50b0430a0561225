"""Time one seed of `mnist-core reference` against the same recipe written the plain way.

The plain way is a torchvision DataLoader with per-image transforms, nets in the default memory
layout, and the teacher run at every step. Both sides read the files, train three nets and test
them, on the CPU. On a busy machine, set OMP_NUM_THREADS=1 and read the ratio by CPU time:

    python benchmarks/mnist_speed.py --data ./mnist --epochs 1

Few epochs understate the ratio, since our one pass of the teacher is shared among them.
"""

import gzip
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from mnist_core import DataError
from mnist_core.data import (
    GZIP_MAGIC,
    MEAN,
    STD,
    TEST_FILES,
    TRAIN_FILES,
    download_mnist,
    find_file,
    load_data,
)
from mnist_core.loss import distillation_loss
from mnist_core.reference import train_students, train_teacher
from mnist_core.settings import Settings
from mnist_core.training import accuracy, predict


def plain_teacher() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, 10)),
    )


def plain_student() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 64), nn.ReLU(), nn.Linear(64, 10)),
    )


def plain_train(
    net: nn.Module, loader: DataLoader, settings: Settings, teacher: nn.Module | None = None
) -> nn.Module:
    optimizer = torch.optim.Adam(net.parameters(), lr=settings.learning_rate)
    for _ in range(settings.epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            if teacher is None:
                loss = F.cross_entropy(net(images), labels)
            else:
                with torch.no_grad():
                    teacher_logits = teacher(images)
                loss = distillation_loss(
                    net(images), teacher_logits, labels, settings.temperature, settings.alpha
                )
            loss.backward()
            optimizer.step()
    return net.eval()


@torch.no_grad()
def plain_accuracy(net: nn.Module, loader: DataLoader) -> float:
    right = torch.cat([net(images).argmax(dim=1) == labels for images, labels in loader])
    return 100 * int(right.sum()) / len(right)


def run_plain(root: Path, settings: Settings) -> list[float]:
    torch.manual_seed(0)
    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize((MEAN,), (STD,))])
    train_set = datasets.MNIST(root, train=True, transform=transform)
    test_set = datasets.MNIST(root, train=False, transform=transform)
    train_loader = DataLoader(train_set, settings.batch_size, shuffle=True)
    test_loader = DataLoader(test_set, settings.batch_size)
    teacher = plain_train(plain_teacher(), train_loader, settings)
    normal = plain_train(plain_student(), train_loader, settings)
    distilled = plain_train(plain_student(), train_loader, settings, teacher)
    return [plain_accuracy(net, test_loader) for net in (teacher, normal, distilled)]


def run_ours(root: Path, settings: Settings) -> list[float]:
    data = load_data(root / "MNIST" / "raw")
    teacher = train_teacher(data.train, data.classes, settings, seed=0)
    logits = predict(teacher, data.train.images)
    students = train_students(data.train, logits, data.test, settings, seed=0)
    return [accuracy(teacher, data.test), *(students.accuracies[name] for name in students.nets)]


def unpack(folder: Path, root: Path) -> None:
    """Lay the idx files out under `root` as torchvision expects them."""
    raw = root / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for name in TRAIN_FILES + TEST_FILES:
        content = find_file(folder, name).read_bytes()
        gzipped = content.startswith(GZIP_MAGIC)
        (raw / name).write_bytes(gzip.decompress(content) if gzipped else content)


def warm_up(folder: Path) -> None:
    """Check the files and take a step, so that neither side pays for torch's lazy imports."""
    data = load_data(folder)
    train_teacher(data.train[:256], data.classes, Settings(epochs=1), seed=0)


def timed(
    name: str, run: Callable[[Path, Settings], list[float]], root: Path, settings: Settings
) -> tuple[float, float]:
    """Return the seconds on the clock and of CPU time."""
    start, cpu_start = time.perf_counter(), time.process_time()
    teacher, normal, distilled = run(root, settings)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    click.echo(
        f"{name:<6}{seconds:7.1f} s ({cpu:.1f} s of CPU)  teacher {teacher:.2f}%, "
        f"student_normal {normal:.2f}%, student_distill {distilled:.2f}%"
    )
    return seconds, cpu


@click.command(help=__doc__)
@click.option("--data", type=click.Path(path_type=Path), help="Folder of the four idx files.")
@click.option("--epochs", type=click.IntRange(min=1), default=Settings.epochs, show_default=True)
def main(data: Path | None, epochs: int) -> None:
    try:
        folder = data or download_mnist()
        warm_up(folder)
    except DataError as error:
        raise click.ClickException(str(error)) from error
    settings = Settings(epochs=epochs)
    click.echo(f"torch {torch.__version__}, threads: {torch.get_num_threads()}, epochs: {epochs}")
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        unpack(folder, root)
        plain = timed("plain", run_plain, root, settings)
        ours = timed("ours", run_ours, root, settings)
    click.echo(f"ratio {plain[0] / ours[0]:7.2f}x ({plain[1] / ours[1]:.2f}x by CPU time)")


if __name__ == "__main__":
    main()
