"""Learn a few images and their soft labels, by kernel ridge regression on a net's features.

Ridge regression gives in closed form the last layer that a net would learn from the synthetic set.
That layer's loss on real images is differentiable in the set, so the set can be trained like a net.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_core.data import Split
from mnist_core.nets import FeatureNet
from mnist_core.settings import Settings
from mnist_core.training import predict, train

RIDGE = 1e-3
# The features come from nets at several stages of learning the set, each replaced in its turn,
# so that the set suits any new net and not one in particular.
LEARNERS = 5
LEARNER_STEPS = 100
LEARNER_RATE = 1e-3
LEARNER_BATCH = 100
LABEL_SCALE = 0.5  # how fast the labels move, against the pixels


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
        self.optimizer = torch.optim.Adam(self.net.parameters(), LEARNER_RATE, fused=True)
        self.steps_left = steps_left

    def step(self, synthetic: SmallSet) -> None:
        rows = torch.randperm(len(synthetic.images), device=synthetic.images.device)
        self.net.requires_grad_(True)
        synthetic.loss(self.net, rows[:LEARNER_BATCH]).backward()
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
