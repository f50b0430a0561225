"""Distils a classifier from a list of labels and a pile of unlabelled texts."""
