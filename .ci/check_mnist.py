"""Fails if a run of `mnist-core reference` missed the accuracy that the recipe must reach."""

import json
import sys
from pathlib import Path

FLOORS = {"teacher": 98.5, "student_normal": 97.5, "student_distill": 98.0}

results = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
for net, floor in FLOORS.items():
    if min(results[net]) < floor:
        sys.exit(f"{net} reached {min(results[net])}%, below {floor}%")
