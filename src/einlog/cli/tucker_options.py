"""The options of `einlog run` that only the Tucker backend reads."""

from __future__ import annotations

from einlog.cli.options import stacked

tucker_options = stacked()
