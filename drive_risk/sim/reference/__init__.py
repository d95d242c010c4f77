"""The `highway-env` backend: highway-env itself, isolated and measured."""
