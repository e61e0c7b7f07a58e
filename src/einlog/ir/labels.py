"""What messages call a tensor or a loop."""

from __future__ import annotations

from einlog.ir.nodes import Fixpoint


def written_name(name: str) -> str:
    """The name that the user wrote. Backward chaining marks its copies of a tensor with a suffix."""
    return name.partition("^")[0]


def label_of(node: Fixpoint) -> str:
    names = dict.fromkeys(member.label for member in node.members[:5])
    return ", ".join(names) + (", ..." if len(node.members) > 5 else "")
