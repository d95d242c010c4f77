"""Scenarios, their tasks, and the Gymnasium and stable-baselines3 adapters."""
