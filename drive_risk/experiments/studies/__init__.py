"""Studies: many runs from one file, and one report."""
