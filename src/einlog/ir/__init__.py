"""The einsum graph and the instruction set."""
