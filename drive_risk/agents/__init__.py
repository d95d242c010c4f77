"""The learners, a folder each."""
