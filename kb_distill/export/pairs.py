"""Exports the pairs as a data set for `datasets` and TRL."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from huggingface_hub import DatasetCardData
from pyarrow import parquet

from kb_distill.core.errors import KBError
from kb_distill.export.staging import staged

# Under the names that training tools look for.
_SPLITS = {"train": "train", "calibration": "validation", "test": "test"}
# Stated, since a split of unpaged documents would otherwise get another type than the rest.
_SCHEMA = pa.schema(
    {
        "messages": pa.list_(pa.struct({"role": pa.string(), "content": pa.string()})),
        "question": pa.string(),
        "answer": pa.string(),
        "doc": pa.string(),
        "page": pa.int64(),
    }
)
_CARD = """\
---
{metadata}
---

# Pairs written by kb-distill

Questions and answers about a set of documents, model-labelled by a teacher. They quote those
documents, so share them only with those who may read the documents.

`datasets.load_dataset` takes this folder, and reads the Parquet files. The JSONL files have the
same rows in the same order, with `messages` alone. Only `train` is for training.
"""


def export_pairs(records: Iterable[Mapping[str, Any]], out: Path) -> None:
    """Each record has `split`, `messages`, `question`, `answer`, `doc` and `page`."""
    with staged(out) as draft:
        splits = defaultdict(list)
        for record in records:
            splits[_SPLITS[record["split"]]].append(record)
        if not splits:
            raise KBError(
                "There are no pairs to export. Run `kb-distill ingest PATH` without --index-only."
            )
        for split, rows in splits.items():
            table = pa.Table.from_pylist(rows, _SCHEMA)
            parquet.write_table(table, draft / f"{split}.parquet")
            with (draft / f"{split}.jsonl").open("w", encoding="utf-8") as file:
                file.writelines(json.dumps({"messages": row["messages"]}) + "\n" for row in rows)
        # With two formats in one folder, `datasets` must be told which to read.
        files = [{"split": s, "path": f"{s}.parquet"} for s in _SPLITS.values() if s in splits]
        metadata = DatasetCardData(configs=[{"config_name": "default", "data_files": files}])
        (draft / "README.md").write_text(
            _CARD.format(metadata=metadata.to_yaml()), encoding="utf-8"
        )
