"""The small tasks of the papers."""
