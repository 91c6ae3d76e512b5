"""The `triton` engine: our kernels for CUDA. Buffers have a capacity, and the rows in use are counted on the device."""
