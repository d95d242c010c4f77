"""The `hybrid` backend: a highway-env class runs as it is written, and the engine moves its cars."""
