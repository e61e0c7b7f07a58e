"""Checks that a graph or a program is well formed, so that the machine can take it on trust."""

from einlog.ir.verifier.graphs import verify
from einlog.ir.verifier.programs import verify_program
from einlog.ir.verifier.scope import Malformed

__all__ = ["Malformed", "verify", "verify_program"]
