"""Make a process of our own start and end sooner."""

import atexit
import gc

GC_THRESHOLD = 100_000  # new objects between collections


def spare_the_collector() -> None:
    """torch's import makes many lasting objects, and collecting among them is a third of a short command."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
