"""XMLBIF 0.3."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from einlog.graphical.draft import Draft
from einlog.graphical.formats.scanner import Scanner
from einlog.graphical.model import Model


@dataclass(slots=True)
class _Element:
    tag: str
    at: int
    kind: str = ""
    pieces: list[str] = field(default_factory=list)
    children: list[_Element] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def all(self, *tags: str) -> list[_Element]:
        return [child for child in self.children if child.tag in tags]


def read_xmlbif(scanner: Scanner) -> Model:
    def only(parent: _Element, tag: str) -> _Element:
        found = parent.all(tag)
        if len(found) != 1:
            raise scanner.fault(f"expected one <{tag}> here, but found {len(found)}", at=parent.at)
        return found[0]

    draft = Draft(scanner.locate)
    network = only(only(_parse(scanner), "BIF"), "NETWORK")
    for variable in network.all("VARIABLE"):
        if variable.kind in ("decision", "utility"):
            raise scanner.fault(f"Einlog does not read {variable.kind} nodes", "keep to chance nodes", variable.at)
        states = [outcome.text.strip() for outcome in variable.all("OUTCOME", "VALUE")]
        draft.declare(only(variable, "NAME").text.strip(), states, variable.at)
    for definition in network.all("DEFINITION", "PROBABILITY"):
        family = [*definition.all("GIVEN"), only(definition, "FOR")]
        scope = draft.scope([member.text.strip() for member in family], definition.at)
        table = only(definition, "TABLE")
        draft.add(scope, scanner.numbers(table.text, table.at + len("<TABLE>")), table.at)
    return draft.directed()


def _parse(scanner: Scanner) -> _Element:
    """The elements with their positions, which ElementTree does not keep."""
    text = scanner.text
    lines = [scanner.at, *(scanner.at + end.end() for end in re.finditer("\n", text[scanner.at :]))]
    parser = expat.ParserCreate()
    stack = [_Element("", scanner.at)]

    def here() -> int:
        return lines[min(parser.CurrentLineNumber, len(lines)) - 1] + parser.CurrentColumnNumber

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = _Element(tag.upper(), here(), attributes.get("TYPE", attributes.get("type", "")).lower())
        stack[-1].children.append(element)
        stack.append(element)

    def refuse_entity(name: str, *_: object) -> None:
        raise scanner.fault(f"the XML entity {name} is not expanded", "write its text in its place", here())

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: stack.pop()
    parser.CharacterDataHandler = lambda piece: stack[-1].pieces.append(piece)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(text[scanner.at :], True)
    except expat.ExpatError as error:
        raise scanner.fault(f"this is not well-formed XML: {expat.ErrorString(error.code)}", at=here()) from None
    return stack[0]
