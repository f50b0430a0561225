"""Fetching and running language models."""
