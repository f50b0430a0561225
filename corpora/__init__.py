"""The sample book, installed as kb_distill.corpora."""
