"""Questions that take many evaluations: comparisons, studies and stress tests."""
