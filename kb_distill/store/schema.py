"""The tables, and all that knows of old formats.

Step n takes a file from format n to n + 1, and a released step never changes.
"""

import json
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

FILE_NAME = "kb.sqlite"

STEPS = (
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL UNIQUE, sha256 TEXT NOT NULL);
    CREATE TABLE chunks (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
        position INTEGER NOT NULL, section TEXT, text TEXT NOT NULL, pages TEXT NOT NULL,
        digest TEXT NOT NULL);
    CREATE INDEX chunks_by_document ON chunks (document, position);
    CREATE TABLE vectors (
        embedder TEXT, digest TEXT, vectors BLOB NOT NULL, PRIMARY KEY (embedder, digest));
    CREATE TABLE labellings (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        chunk INTEGER NOT NULL REFERENCES chunks ON DELETE CASCADE,
        labeller TEXT NOT NULL, tokenizer TEXT NOT NULL, split TEXT NOT NULL, drops TEXT NOT NULL,
        sample TEXT NOT NULL, UNIQUE (chunk, labeller));
    CREATE TABLE pairs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        labelling INTEGER NOT NULL REFERENCES labellings ON DELETE CASCADE,
        kind TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL,
        soft_targets BLOB NOT NULL);
    CREATE INDEX pairs_by_labelling ON pairs (labelling)
    """,
    """
    ALTER TABLE documents ADD COLUMN cutting TEXT NOT NULL DEFAULT '';
    ALTER TABLE labellings ADD COLUMN seen TEXT NOT NULL DEFAULT '';
    UPDATE labellings SET seen = (SELECT digest FROM chunks WHERE chunks.id = chunk);
    ALTER TABLE pairs ADD COLUMN review TEXT;
    CREATE TABLE rewordings (
        pair INTEGER PRIMARY KEY REFERENCES pairs ON DELETE CASCADE, questions TEXT NOT NULL);
    INSERT INTO meta SELECT 'last_version', trim(value, '"v') FROM meta
        WHERE key = 'active_version';
    INSERT INTO meta VALUES ('secret', '"' || hex(randomblob(16)) || '"');
    CREATE TABLE queries (
        id TEXT PRIMARY KEY, time REAL NOT NULL, question TEXT NOT NULL, answer TEXT,
        chunk INTEGER REFERENCES chunks ON DELETE CASCADE,
        route TEXT NOT NULL, answered_by TEXT NOT NULL, escalated INTEGER NOT NULL,
        confidence REAL NOT NULL, seconds REAL NOT NULL, version TEXT, student_confidence REAL,
        distance REAL, follow_up INTEGER NOT NULL, trial TEXT, visitor TEXT,
        sampled INTEGER NOT NULL, helpful INTEGER, correction TEXT, settled TEXT);
    CREATE INDEX queries_by_time ON queries (time);
    CREATE INDEX queries_by_chunk ON queries (chunk)
    """,
    """
    ALTER TABLE chunks ADD COLUMN headings TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE chunks ADD COLUMN code TEXT NOT NULL DEFAULT '[]';
    UPDATE chunks SET headings = '[' || replace(json_quote(section), ' > ', '","') || ']'
        WHERE section IS NOT NULL;
    ALTER TABLE queries ADD COLUMN form TEXT;
    UPDATE queries SET form = 'phrase' WHERE answer IS NOT NULL;
    ALTER TABLE labellings ADD COLUMN requests INTEGER NOT NULL DEFAULT 0;
    UPDATE labellings SET requests = (SELECT total(value) FROM json_each(drops))
        + (SELECT count(*) FROM pairs WHERE labelling = labellings.id);
    INSERT OR IGNORE INTO labellings SELECT NULL, chunk, '', '', split, '{}', '', '', 0
        FROM labellings WHERE id IN (SELECT labelling FROM pairs WHERE review = 'edited');
    UPDATE pairs SET labelling = (
        SELECT own.id FROM labellings AS own JOIN labellings AS was USING (chunk)
        WHERE was.id = pairs.labelling AND own.labeller = '') WHERE review = 'edited';
    CREATE TABLE detached (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
        kind TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL, review TEXT,
        passage TEXT NOT NULL);
    DELETE FROM meta WHERE value = 'null';
    INSERT INTO meta SELECT 'teachers', json_group_array(json(value)) FROM (
        SELECT value FROM meta WHERE key = 'teacher' UNION ALL
        SELECT further.value FROM meta, json_each(meta.value) AS further
        WHERE meta.key = 'further_teachers');
    DELETE FROM meta WHERE key IN ('teacher', 'further_teachers')
    """,
    """
    CREATE TABLE look_alikes (
        pair INTEGER PRIMARY KEY REFERENCES pairs ON DELETE CASCADE,
        chunk INTEGER NOT NULL REFERENCES chunks ON DELETE CASCADE, silent REAL);
    CREATE INDEX look_alikes_by_chunk ON look_alikes (chunk)
    """,
)
FORMAT_VERSION = len(STEPS)
# Before 0.6.0 the policy was in the code.
_FIRST_POLICY = json.loads(
    """{"passages": 3, "max_gap": 3, "own_log_prob": 0.8, "hit_gap": -0.5, "sentence_gap": -0.3,
    "echo": -2.5, "not_verbatim": -2, "not_yes_or_no": -3, "nearness": 3, "reach": 8,
    "nearness_of_yes": 0.3, "teachers_say": 4.5, "mass": 0.5, "agreement": 0.15, "relevance": 0.1,
    "teacher_shift": 0.4, "shown": 0.75, "irrelevant": -5, "doubtful": -1, "sentence_luck": 1,
    "silence": 0.5, "writers_allowance": 2.5, "slope": 0.2, "intercept": 0.3, "own_silence": 0,
    "students_say": 0, "certain": -5, "uncovered": -5, "covered": -1, "marks": 0,
    "most_silence": 1}"""
)


def migrate(db: sqlite3.Connection, folder: Path, format: int) -> None:
    for step in STEPS[format:]:
        for statement in step.split(";"):
            db.execute(statement)
    if format < 3:
        _remember_training(db, folder)
        _share_adapters(folder)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def upgraded_version(record: dict[str, Any], every_document: Callable[[], list[int]]) -> Any:
    """A version's folder never changes, so what an old record lacks is filled in as it is read."""
    held_out = record["training"].get("calibration_questions", 0)
    calibration = {"source": "pairs", "questions": held_out, "threshold": record["threshold"]}
    lacking = {"calibration": calibration, "policy": _FIRST_POLICY, "licences": {}}
    if record.get("documents") is None:  # it may have seen any
        lacking["documents"] = every_document()
    return {"created": None} | record | {k: v for k, v in lacking.items() if not record.get(k)}


def upgraded_evaluation(evaluation: dict[str, Any]) -> dict[str, Any]:
    """Before 0.5.0 every answer was a phrase."""
    of_replies = ("wrong_phrases", "reply_f1", "holds_answer", "points", "words")
    routes = {name: dict.fromkeys(of_replies) | own for name, own in evaluation["routes"].items()}
    return evaluation | {"routes": routes}


def _remember_training(db: sqlite3.Connection, folder: Path) -> None:
    """Before format 3, the options were only in a version's recipe."""
    for (name,) in db.execute("SELECT value FROM meta WHERE key = 'active_version'").fetchall():
        path = folder / "versions" / json.loads(name) / "version.json"
        with suppress(OSError, ValueError, KeyError):  # using that version says what is wrong
            method = json.loads(json.loads(path.read_bytes())["recipe"]["method"])
            names = ("alpha", "temperature", "epochs", "seed", "batch")
            options = dict(zip(names, method[2:6] + method[8:], strict=False))
            db.execute("INSERT INTO meta VALUES ('training', ?)", [json.dumps(options)])


def _share_adapters(folder: Path) -> None:
    """Before format 3, only their owner could read them, and they named a folder in its home."""
    for record in folder.glob("versions/*/version.json"):
        for path in record.parent.rglob("adapter_config.json"):
            with suppress(OSError, ValueError, KeyError):  # such as a read-only knowledge base
                base = json.loads(record.read_bytes())["student"]
                named = {"base_model_name_or_path": base["name"], "revision": base["revision"]}
                mended = path.with_suffix(".partial")
                mended.write_text(json.dumps(json.loads(path.read_bytes()) | named, indent=2))
                shutil.copymode(path, mended)
                mended.replace(path)
                shutil.copymode(path, path.with_name("adapter_model.safetensors"))
