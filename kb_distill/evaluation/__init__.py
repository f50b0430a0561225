"""Measures of answer quality."""
