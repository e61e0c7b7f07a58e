"""Lowering to the einsum graph, and the passes over it."""
