"""Reading network files. The content tells the format, so the extension does not matter."""

from __future__ import annotations

import re

from einlog.graphical.formats.bif import read_bif
from einlog.graphical.formats.hugin import read_hugin
from einlog.graphical.formats.scanner import Scanner
from einlog.graphical.formats.uai import read_uai
from einlog.graphical.formats.xmlbif import read_xmlbif
from einlog.graphical.model import Model

_FIRST_WORD = re.compile(r"<|\w+")


def parse_model(text: str, file: str) -> Model:
    scanner = Scanner(text, file)
    word = scanner.peek(_FIRST_WORD).lower()
    if word == "<":
        return read_xmlbif(scanner)
    if word in ("network", "variable", "probability"):
        return read_bif(scanner)
    if word in ("net", "class", "node", "discrete", "continuous", "decision", "utility", "potential"):
        return read_hugin(scanner)
    if word in ("markov", "bayes"):
        return read_uai(scanner)
    raise scanner.fault(
        "this is not a network in BIF, XMLBIF, Hugin or UAI format" if text.strip() else "the file is empty",
        "such files start with `network`, `<BIF>`, `net`, and `MARKOV` or `BAYES`",
    )
