"""The options of `einlog run` that only learning reads."""

from __future__ import annotations

from pathlib import Path

import click

from einlog.cli.options import stacked

_FILE = click.Path(dir_okay=False, path_type=Path)

training_options = stacked(
    click.option("--checkpoint", type=_FILE, help="Save training in this safetensors file, and resume from it."),
    click.option("--plot", type=_FILE, help="Draw the loss curve in this .png, .svg or .pdf file."),
)
