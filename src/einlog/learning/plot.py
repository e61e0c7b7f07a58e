"""The loss curve, as a picture."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from einlog.data.atomic import replacing
from einlog.diagnostics import DataError, missing_extra

_FORMATS = (".png", ".svg", ".pdf")


def check_plot(path: Path) -> None:
    """Refuse before training what could not be drawn after it."""
    if path.suffix.lower() not in _FORMATS:
        raise DataError(f"cannot draw the loss into {path}", fix=f"name a file that ends in {', '.join(_FORMATS)}")
    if not path.parent.is_dir():
        raise DataError(f"cannot write {path}: there is no such folder", fix=f"create the folder {path.parent} first")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise missing_extra("plotting the loss", "plot") from None


def plot_losses(path: Path, name: str, losses: Sequence[float]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses)
    axes.set_xlabel("step")
    axes.set_ylabel(name, parse_math=False)
    axes.grid(alpha=0.3)
    if losses and min(losses) > 0 and max(losses) > 50 * min(losses):
        axes.set_yscale("log")
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix.lower()[1:])
