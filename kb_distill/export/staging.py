"""Makes an export appear whole or not at all, and never over other files."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from kb_distill.core.errors import KBError


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """A folder to write into, whose files move to `out` once all are there.

    It lies inside `out`, which may be a mount point or the working directory, and so cannot be
    replaced by renaming.
    """
    draft = out / ".unfinished"
    try:
        existed = out.exists()
        if existed and (not out.is_dir() or any(out.iterdir())):
            raise KBError(f"{out} is not an empty folder. Give a new folder, or empty this one.")
        draft.mkdir(parents=True)
        moved = []
        try:
            yield draft
            for file in list(draft.iterdir()):
                moved.append(file.rename(out / file.name))
            draft.rmdir()
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            with suppress(OSError):
                for file in moved:
                    file.unlink()
                if not existed:
                    out.rmdir()
            raise
    except (OSError, SafetensorError) as error:
        raise KBError(
            f"Cannot export to {out}: {error}. Check the path, its permissions and the free space."
        ) from error
