"""The `numba` engine: kernels compiled for this processor. No sum's order depends on the number of threads."""
