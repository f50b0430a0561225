"""The tables. Step n takes a file from format n to n + 1, and a released step never changes."""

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
    UPDATE queries SET form = 'phrase' WHERE answer IS NOT NULL
    """,
)
FORMAT_VERSION = len(STEPS)
