"""Compiled programs, binding, the plan cache and results."""
