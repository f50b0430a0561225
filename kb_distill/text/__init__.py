"""Working with plain text: matching it, and telling what a question asks for."""
