"""Traffic: one interface, two backends."""
