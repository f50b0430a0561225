"""A teacher behind an OpenAI-compatible URL."""
