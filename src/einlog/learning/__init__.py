"""Training programs, using them as PyTorch modules, and writing their gradients as programs."""
