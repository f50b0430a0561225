"""Dataset distillation: train a new net on 1, 10 or 50 images a class.

The images are picked at random (the control), selected to be typical, or synthesised with their
soft labels. Ridge regression gives in closed form the last layer that a net would learn from a
synthetic set. That layer's loss on real images is differentiable in the set, so the set can be
trained like a net.
"""

import itertools
import warnings
from collections.abc import Callable
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from mnist_core import DataError
from mnist_core.data import Data, Split, brightness
from mnist_core.nets import FeatureNet
from mnist_core.report import Outcome, Results, Run, new_figure, new_plot
from mnist_core.settings import Settings
from mnist_core.training import accuracy, predict, train

RIDGE = 1e-3
# The features come from nets at several stages of learning the set, each replaced in its turn,
# so that the set suits any new net and not one in particular.
LEARNERS = 5
LEARNER_STEPS = 100
LABEL_SCALE = 0.5  # how fast the labels move, against the pixels
SIZES = (1, 10, 50)
METHODS = ("random", "selected", "synthesised")
# A new net's steps on a small set, for each epoch of synthesis.
STEPS_PER_EPOCH = 60
BATCH_SIZE = 100
LEARNING_RATE = 1e-3


class SmallSet(nn.Module):
    """Images and regression targets. `alpha` of each target is the label; the rest is learned."""

    hard: Tensor

    def __init__(self, start: Split, classes: int, alpha: float = 1) -> None:
        super().__init__()
        self.alpha = alpha
        self.images = nn.Parameter(start.images.clone())
        self.register_buffer("hard", F.one_hot(start.labels, classes) - 1 / classes)
        self.change = nn.Parameter(torch.zeros_like(self.hard))

    @property
    def targets(self) -> Tensor:
        return self.hard + (1 - self.alpha) * LABEL_SCALE * self.change

    def loss(self, net: nn.Module, rows: Tensor) -> Tensor:
        """What a net minimises to learn from the set."""
        return F.mse_loss(net(self.images.detach()[rows]), self.targets.detach()[rows])


def ridge_predictions(known: Tensor, targets: Tensor, asked: Tensor) -> Tensor:
    """Fit `targets` from the features `known`, (n, d), and predict for `asked`, (m, d)."""
    mean = known.mean(dim=0)
    known, asked = known - mean, asked - mean
    kernel = known @ known.T
    ridge = RIDGE * kernel.diagonal().mean().detach() + 1e-8
    identity = torch.eye(len(known), device=known.device)
    # Unlike solve, this does not wait for the GPU to check the result.
    weights, _ = torch.linalg.solve_ex(kernel + ridge * identity, targets - targets.mean(dim=0))
    return asked @ (known.T @ weights) + targets.mean(dim=0)


class _Learner:
    """A net part of the way through learning the set."""

    def __init__(self, classes: int, device: torch.device, steps_left: int) -> None:
        self.net = FeatureNet(classes).to(device)
        self.features = nn.Sequential(*list(self.net)[:-1])
        self.optimizer = torch.optim.Adam(self.net.parameters(), LEARNING_RATE, fused=True)
        self.steps_left = steps_left

    def step(self, synthetic: SmallSet) -> None:
        rows = torch.randperm(len(synthetic.images), device=synthetic.images.device)
        self.net.requires_grad_(True)
        synthetic.loss(self.net, rows[:BATCH_SIZE]).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.net.requires_grad_(False)
        self.steps_left -= 1


def synthesise(real: Split, start: Split, classes: int, settings: Settings, seed: int) -> SmallSet:
    """Move the images of `start` and their labels until they stand in for `real`."""
    torch.manual_seed(seed)
    lives = [LEARNER_STEPS * (turn + 1) // LEARNERS for turn in range(LEARNERS)]
    learners = [_Learner(classes, real.device, steps) for steps in lives]
    turns = itertools.cycle(range(LEARNERS))

    def objective(synthetic: SmallSet, batch: Tensor) -> Tensor:
        turn = next(turns)
        if learners[turn].steps_left <= 0:
            learners[turn] = _Learner(classes, real.device, LEARNER_STEPS)
        learners[turn].step(synthetic)
        features = learners[turn].features
        known, asked = features(synthetic.images), predict(features, real.images[batch])
        predictions = ridge_predictions(known, synthetic.targets, asked)
        return F.cross_entropy(predictions / settings.temperature, real.labels[batch])

    synthetic = SmallSet(start, classes, settings.alpha)
    train(synthetic, objective, real, settings, seed, f"{len(start)} images")
    return synthetic


def pick_at_random(images: Tensor, count: int, seed: int) -> Tensor:
    return torch.randperm(len(images), generator=torch.Generator().manual_seed(seed))[:count]


def pick_typical(images: Tensor, count: int, seed: int) -> Tensor:
    """Cluster the images with k-means, and return the row nearest each centre."""
    # Repeated images can leave fewer clusters than asked for; a pick is then repeated too.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        distances = KMeans(count, random_state=seed).fit_transform(images.flatten(1).cpu().numpy())
    return torch.from_numpy(distances.argmin(axis=0))


def pick(data: Data, rule: Callable[[Tensor, int, int], Tensor], count: int, seed: int) -> Split:
    """Return `count` images of each class, class by class."""
    members = [(data.train.labels == label).nonzero()[:, 0] for label in range(data.classes)]
    chosen = [rows[rule(data.train.images[rows], count, seed)] for rows in members]
    return data.train[torch.cat(chosen)]


def train_on(small: SmallSet, epochs: int, seed: int) -> FeatureNet:
    """Train a new net on the set alone. Sets of every size and kind get the same steps."""
    count, classes = small.targets.shape
    batches = -(-count // BATCH_SIZE)
    settings = Settings(
        epochs=epochs, batch_size=BATCH_SIZE, learning_rate=LEARNING_RATE, anneal=True
    ).scale_epochs(STEPS_PER_EPOCH / batches)
    torch.manual_seed(seed)
    net = FeatureNet(classes)
    train(net, small.loss, Split(small.images, small.targets), settings, seed, "new net")
    return net


def run_seed(data: Data, settings: Settings, seed: int) -> tuple[Outcome, dict[int, SmallSet]]:
    outcome, synthetic = Outcome(), {}
    fewest = int(data.train.labels.bincount(minlength=data.classes).min())
    if not fewest:
        raise DataError("A class has no training images. Pass --data with images of every class.")
    for size in SIZES:
        if size > fewest:
            outcome.notes.append(f"{size} images a class is left out: a class has only {fewest}.")
            continue
        random, typical = (pick(data, rule, size, seed) for rule in (pick_at_random, pick_typical))
        synthetic[size] = synthesise(data.train, typical, data.classes, settings, seed)
        sets = SmallSet(random, data.classes), SmallSet(typical, data.classes), synthetic[size]
        for method, small in zip(METHODS, sets, strict=True):
            net = train_on(small, settings.epochs, seed)
            outcome.accuracies[f"{method}_{size}"] = accuracy(net, data.test)
        outcome.nets[f"synthesised_{size}"] = net
        outcome.controls |= {f"{method}_{size}": f"random_{size}" for method in METHODS[1:]}
    return outcome, synthetic


class DatasetResults(Results):
    """`synthetic` holds the first seed's sets, by images a class."""

    synthetic: dict[int, SmallSet]

    def save_first_seed(self) -> None:
        super().save_first_seed()
        for size, small in self.synthetic.items():
            images, targets = small.images.numpy(force=True), small.targets.numpy(force=True)
            np.savez(self.run.out / f"synthesised_{size}.npz", images=images, targets=targets)

    def plots(self) -> dict[str, Figure]:
        figure, axes = new_plot()
        ticks = [str(size) for size in self.synthetic]
        for method in METHODS:
            scores = [fmean(self.accuracies[f"{method}_{size}"]) for size in ticks]
            axes.plot(ticks, scores, "o-", label=method)
        axes.set(xlabel="images a class", ylabel=f"{self.run.scored_on} accuracy (%)")
        axes.legend()
        return {"accuracy": figure, "images": self._images()}

    def _images(self) -> Figure:
        """Up to ten classes across, and up to three images of each down."""
        figure = new_figure(height=5)
        heights = [min(size, 3) for size in self.synthetic]
        panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for axes, rows, (size, small) in zip(panels, heights, self.synthetic.items(), strict=True):
            images = brightness(small.images.detach().cpu()).view(-1, size, 28, 28)[:10, :rows]
            sheet = images.permute(1, 2, 0, 3).reshape(28 * rows, -1).numpy()
            axes.imshow(sheet, cmap="gray", vmin=-0.5, vmax=1.2)
            axes.set_title(f"synthesised, {size} a class", fontsize="medium")
            axes.set_axis_off()
        return figure


def run_experiment(data: Data, run: Run) -> Results:
    results = DatasetResults(run)

    def keeping_first_sets(seed: int) -> Outcome:
        outcome, synthetic = run_seed(data, run.settings, seed)
        if seed == 0:
            results.synthetic = synthetic
        return outcome

    return results.collect(keeping_first_sets)
