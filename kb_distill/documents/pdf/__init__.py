"""Reads PDFs, which hold placed characters and no structure."""
