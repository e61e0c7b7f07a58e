"""The options of `einlog run` that only learning reads."""

from __future__ import annotations

from einlog.cli.options import stacked

training_options = stacked()
