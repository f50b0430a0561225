"""Tries a student on held-out questions, and sets its threshold."""
