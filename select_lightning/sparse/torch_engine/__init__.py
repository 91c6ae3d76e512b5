"""The `torch` engine: plain PyTorch on any device, and the reference for the others."""
