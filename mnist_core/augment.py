"""Turn, scale and shift images. A warp is a (2, 3) affine matrix, one for each image."""

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_DEGREES = 10.0
MAX_SCALING = 0.1
MAX_SHIFT = 2.0


def make_warps(degrees: Tensor, scale: Tensor, right: Tensor, down: Tensor) -> Tensor:
    """Return (n, 2, 3) warps from four (n,) tensors. Shifts are in pixels."""
    cos, sin = degrees.deg2rad().cos() / scale, degrees.deg2rad().sin() / scale
    # A warp says where to read each pixel from, on an image that spans -1 to 1.
    return torch.stack([cos, -sin, -right / 14, sin, cos, -down / 14], dim=1).view(-1, 2, 3)


def random_warps(count: int, device: torch.device) -> Tensor:
    turn, scale, right, down = torch.empty(4, count, device=device).uniform_(-1, 1)
    return make_warps(
        MAX_DEGREES * turn, 1 + MAX_SCALING * scale, MAX_SHIFT * right, MAX_SHIFT * down
    )


def warp(images: Tensor, warps: Tensor) -> Tensor:
    """Apply one warp to each image. The border fills the gaps, whatever the background is."""
    grid = F.affine_grid(warps, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def shift(images: Tensor, right: Tensor, down: Tensor) -> Tensor:
    """Move each image by its own whole number of pixels, without blurring it."""
    span = torch.arange(28, device=images.device)
    rows, columns = ((span - by[:, None]).clamp(0, 27) for by in (down, right))
    sources = 28 * rows[:, :, None] + columns[:, None, :]
    return images.flatten(1).gather(1, sources.flatten(1)).view_as(images)


def jitter(images: Tensor, pixels: int) -> Tensor:
    """Move each image at random by up to `pixels` in each direction."""
    return shift(
        images, *torch.randint(-pixels, pixels + 1, (2, len(images)), device=images.device)
    )
