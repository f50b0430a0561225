"""Keeping personal data out of what is trained on or sent away."""
