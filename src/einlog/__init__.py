"""Tensor Logic for Python."""
