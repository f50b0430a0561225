"""Takes a student or the pairs out of a knowledge base, in forms that other programs load."""
