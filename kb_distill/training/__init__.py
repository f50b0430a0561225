"""Distilling pairs into the student."""
