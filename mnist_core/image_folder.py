"""Find and read the images of a folder that has a subfolder for each class."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mnist_core import DataError

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
TEST_ONE_IN = 5


@dataclass(frozen=True)
class Listing:
    """Each image's class, as an index into `class_names`, or None where it has no label."""

    class_names: tuple[str, ...]
    train: dict[Path, int | None]
    test: dict[Path, int | None]


def list_images(folder: Path) -> Listing | None:
    """List train/CLASS/ and test/CLASS/, or split CLASS/. Return None if there are no images."""
    classes = _by_subfolder(folder)
    if not classes:
        return None
    if "train" in classes:
        return _list_given_split(folder)
    _require_classes(folder, classes)
    train: dict[Path, int | None] = {}
    test: dict[Path, int | None] = {}
    for label, (name, paths) in enumerate(classes.items()):
        if len(paths) < 2:
            raise DataError(f"{folder / name} has one image. Add another, to test on.")
        for position, path in enumerate(paths):
            (test if position % TEST_ONE_IN == 1 else train)[path] = label
    return Listing(tuple(classes), train, test)


def read_image(path: Path) -> np.ndarray:
    """Return the image as 28x28 bytes of grey."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"Cannot read the image {path}: {error}. Replace or remove it.") from error
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to 255, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    # Both black and white strokes on a transparent ground show against grey.
    image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    return np.asarray(image.convert("L").resize((28, 28)))


def _list_given_split(folder: Path) -> Listing:
    train, test = _by_subfolder(folder / "train"), _by_subfolder(folder / "test")
    if not test:
        raise DataError(
            f"{folder} has train/ but no test/ with a subfolder of images for each class. "
            f"Add one, or pass --data {folder / 'train'} to test on a fifth of those images."
        )
    _require_classes(folder, train or test)
    names = tuple(train or test)
    if unknown := sorted(test.keys() - set(names)):
        raise DataError(
            f"{folder / 'test' / unknown[0]} has no match in {folder / 'train'}. "
            "Give the classes the same names in both."
        )

    def labelled(classes: dict[str, list[Path]]) -> dict[Path, int | None]:
        return {path: label for label, name in enumerate(names) for path in classes.get(name, [])}

    return Listing(
        names, labelled(train) or dict.fromkeys(_images(folder / "train")), labelled(test)
    )


def _require_classes(folder: Path, classes: dict[str, list[Path]]) -> None:
    if len(classes) < 2:
        raise DataError(
            f"{folder} has one class, {next(iter(classes))}. "
            "Pass --data a folder with a subfolder of images for each of two or more classes."
        )


def _by_subfolder(folder: Path) -> dict[str, list[Path]]:
    subfolders = sorted(path for path in folder.glob("[!.]*") if path.is_dir())
    return {path.name: images for path in subfolders if (images := _images(path))}


def _images(folder: Path) -> list[Path]:
    # Hidden names are other programs' litter, such as ._1.png and .ipynb_checkpoints.
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
