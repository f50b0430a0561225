"""The teacher's work: pairs and soft targets."""
