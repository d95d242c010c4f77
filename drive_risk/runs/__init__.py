"""A recipe becomes a run folder, and a run folder an agent."""
