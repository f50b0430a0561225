"""A classifier's folder in training. What it held is usable until the new one is whole."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import save
from torch import Tensor

from kb_distill.classifying.classifier import HEAD, Record
from kb_distill.core.errors import KBError
from kb_distill.core.settings import CLASSIFIER_RECORD


class Folder:
    def __init__(self, out: Path) -> None:
        self.out = out.expanduser().absolute()
        self._work = self.out / "work"
        self.replies = self._work / "teacher.jsonl"  # which a later run builds on
        self.scratch = self._work / "scratch"
        self._draft = self.scratch / "draft"

    @contextmanager
    def opened(self) -> Iterator[None]:
        try:
            ours = (self.out / CLASSIFIER_RECORD).exists() or (
                self._work / "classify.lock"
            ).exists()
            if not ours and self.out.exists() and any(self.out.iterdir()):
                raise KBError(f"{self.out} holds other files. Give a new folder as --out.")
            self.scratch.mkdir(parents=True, exist_ok=True)
            with FileLock(self._work / "classify.lock", timeout=0):
                yield
        except Timeout as error:
            raise KBError(f"Another run is training in {self.out}. Wait for it.") from error
        except (OSError, SafetensorError) as error:
            raise KBError(f"Cannot write to {self.out}: {error}.") from error

    def secret(self) -> str:
        """From which stand-ins are derived, so that a later run shows the teacher the same."""
        if not (path := self._work / "secret").exists():
            path.write_text(secrets.token_hex(), encoding="utf-8")
        return path.read_text(encoding="utf-8")

    def draft(self, model: Any) -> Path:
        shutil.rmtree(self._draft, ignore_errors=True)
        model.save(str(self._draft), create_model_card=False)
        for weights in self._draft.rglob("*.safetensors"):
            shutil.copymode(self._draft / "modules.json", weights)  # the umask's
        return self._draft

    def publish(self, head: dict[str, Tensor], record: Record) -> None:
        """The record goes first and comes last, so that two models' files are never used as one."""
        (self._draft / HEAD).write_bytes(save(head))
        (self.scratch / CLASSIFIER_RECORD).write_bytes(
            msgspec.json.format(msgspec.json.encode(record))
        )
        (self.out / CLASSIFIER_RECORD).unlink(missing_ok=True)
        for path in [*self._draft.iterdir(), self.scratch / CLASSIFIER_RECORD]:
            if path.is_dir():
                shutil.rmtree(self.out / path.name, ignore_errors=True)
            path.replace(self.out / path.name)
        shutil.rmtree(self.scratch)
