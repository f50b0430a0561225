"""What `test_training.py` launches: each process of a data-parallel training."""

import math
import sys
from pathlib import Path

import torch
from datasets import load_from_disk

from kb_distill.core.settings import Settings
from kb_distill.models.hub import ModelRef
from kb_distill.training import distributed, trainer

student, folder = map(Path, sys.argv[1:])


def lead():
    assert distributed.size() == 2
    assert torch.get_num_threads() == distributed._cores()  # for labelling
    settings, examples = Settings(epochs=2), load_from_disk(folder / "examples")
    trainer.train(
        ModelRef(str(student)),
        None,
        examples,
        settings,
        math.inf,
        folder / "two.pt",
        folder / "two",
    )


distributed.run(lead)
