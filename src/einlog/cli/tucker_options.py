"""The options of `einlog run` that only the Tucker backend reads."""

from __future__ import annotations

import click

from einlog.cli.options import stacked

tucker_options = stacked(
    click.option(
        "--dimension",
        type=click.IntRange(1),
        metavar="D",
        help="With --backend tucker: the length of a key's vector. By default, 1024.",
    ),
    click.option(
        "--temperature",
        type=click.FloatRange(0),
        metavar="T",
        help="With --backend tucker: above 0, weaker evidence passes and facts have degrees.",
    ),
    click.option(
        "--factors",
        type=click.Choice(("auto", "random", "orthonormal", "hosvd", "hooi")),
        help="With --backend tucker: where the vectors come from.",
    ),
    click.option(
        "--tolerance",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        metavar="P",
        help="Let a rule run on embeddings if that is cheaper and under this share of its facts is predicted wrong.",
    ),
)
