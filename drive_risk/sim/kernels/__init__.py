"""The numba code. Python calls only the functions marked `@entry`."""
