"""The prompt templates, installed as kb_distill.prompts."""
