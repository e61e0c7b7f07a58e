"""Keys, run-time tensors, files and frames."""
