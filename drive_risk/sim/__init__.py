"""Traffic: one interface, three backends."""
