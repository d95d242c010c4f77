"""The `compiled` backend: highway-env's episodes, computed by the kernels."""
