"""`ingest` and `tune`. `method.py` reads top to bottom as the method."""
