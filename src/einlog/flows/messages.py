"""Values to protocol buffer messages, and back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from einlog.diagnostics import DataError, EinlogError
from einlog.flows.media import to_media
from einlog.flows.places import Place
from einlog.flows.schema import value_message
from einlog.flows.values import (
    Block,
    Call,
    Constant,
    Intrinsic,
    Lambda,
    Opaque,
    Reference,
    Selection,
    Struct,
    Value,
)

MAX_DEPTH = 100
"""How many messages deep protobuf reads. A nested call takes two."""


def too_deep(place: Place) -> DataError:
    return DataError(
        place.says(f"the flow is nested too deeply: a file holds about {MAX_DEPTH // 2} levels"),
        fix="bind the steps as the locals of one block, or list them in a serial_chain",
    )


def from_message(message: Any, place: Place) -> Value:
    _refuse_unreadable(message, place, 0)
    return _read(message, place)


def to_message(value: Value, place: Place) -> Any:
    message = value_message()()
    _write(value, message, place)
    _refuse_unreadable(message, place, 0)
    return message


def _refuse_unreadable(message: Any, place: Place, depth: int) -> None:
    """Refuse more depth than protobuf reads, and fields that it would skip in silence."""
    from google.protobuf.unknown_fields import UnknownFieldSet

    if depth > MAX_DEPTH:
        raise too_deep(place)
    if len(unknown := UnknownFieldSet(message)):
        raise DataError(
            place.says(f"a {message.DESCRIPTOR.name} has no field {unknown[0].field_number} of that type"),
            fix="check that this is a flow: one genc.v0.Value, with no envelope",
        )
    for field, content in message.ListFields():
        if field.message_type is None or field.name == "type":
            continue
        if hasattr(content, "ListFields"):
            _refuse_unreadable(content, place / field.name, depth + 1)
        else:
            for index, item in enumerate(content):
                _refuse_unreadable(item, place / f"{field.name} {index}", depth + 1)


def _read(message: Any, place: Place) -> Value:
    kind = message.WhichOneof("kind")
    inner: Any = kind and getattr(message, kind)
    notes: dict[str, Any] = {"label": message.label, "mimetype": message.mimetype}
    if message.HasField("type"):
        notes["type"] = message.type.SerializeToString()

    def part(owner: Any, name: str, step: str | None = None) -> Value:
        if not owner.HasField(name):
            raise DataError(place.says(f"this {owner.DESCRIPTOR.name.lower()} has no {name}"), fix=f"add its {name}")
        return _read(getattr(owner, name), place / (step or name))

    match kind:
        case "call":
            return Call(
                part(inner, "function"), part(inner, "argument") if inner.HasField("argument") else None, **notes
            )
        case "lambda":
            return Lambda(inner.parameter_name, part(inner, "result", f"lambda {inner.parameter_name}"), **notes)
        case "reference":
            return Reference(inner.name, **notes)
        case "struct":
            return Struct(tuple(_read(e, place / f"element {i}") for i, e in enumerate(inner.element)), **notes)
        case "selection":
            return Selection(part(inner, "source"), inner.index, **notes)
        case "block":
            bound = tuple((local.name, part(local, "value", f"local {local.name}")) for local in inner.local)
            return Block(bound, part(inner, "result"), **notes)
        case "intrinsic":
            static = part(inner, "static_parameter", inner.uri) if inner.HasField("static_parameter") else None
            return Intrinsic(inner.uri, static, **notes)
        case "tensor" | "custom_value":
            return Opaque(kind, inner.type_url, inner.value, **notes)
        case "float_32":
            # 0.7, as it was written, and not 0.699999988.
            shortest = float(str(np.float32(inner)))
            return Constant(shortest if np.float32(shortest) == np.float32(inner) else inner, **notes)
    return Constant(inner, **notes)


def _write(value: Value, message: Any, place: Place) -> None:
    if len(place.steps) > MAX_DEPTH:
        raise too_deep(place)
    message.SetInParent()
    try:
        message.label, message.mimetype = value.label, value.mimetype
        if value.type is not None:
            message.type.SetInParent()
            message.type.MergeFromString(value.type)
        _write_kind(value, message, place)
    except ValueError as error:
        raise DataError(place.says(f"this cannot be saved: {error}")) from None


def _write_kind(value: Value, message: Any, place: Place) -> None:
    match value:
        case Call(function, argument):
            _write(function, message.call.function, place / "function")
            if argument is not None:
                _write(argument, message.call.argument, place / "argument")
        case Lambda(parameter, result):
            getattr(message, "lambda").parameter_name = parameter
            _write(result, getattr(message, "lambda").result, place / f"lambda {parameter}")
        case Reference(name):
            message.reference.name = name
        case Struct(elements):
            message.struct.SetInParent()
            for index, element in enumerate(elements):
                _write(element, message.struct.element.add(), place / f"element {index}")
        case Selection(source, index):
            message.selection.index = index
            _write(source, message.selection.source, place / "source")
        case Block(bound, result):
            for name, local in bound:
                _write(local, message.block.local.add(name=name).value, place / f"local {name}")
            _write(result, message.block.result, place / "result")
        case Intrinsic(uri, static):
            message.intrinsic.uri = uri
            if static is not None:
                _write(static, message.intrinsic.static_parameter, place / uri)
        case Opaque(kind, type_url, payload):
            getattr(message, kind).type_url = type_url
            getattr(message, kind).value = payload
        case Constant(constant):
            try:
                _write_constant(constant, message)
            except EinlogError as error:
                raise place.locate(error) from None


def _write_constant(constant: object, message: Any) -> None:
    match constant:
        case None:
            pass
        case bool():
            message.boolean = constant
        case str():
            message.str = constant
        case bytes():
            message.media = constant
        case int() if -(2**31) <= constant < 2**31:
            message.int_32 = constant
        case float() if not math.isfinite(constant) or abs(constant) < 2.0**128 - 2.0**103:
            message.float_32 = constant
        case int() | float():
            raise DataError(f"{constant} does not fit in the 32 bits of a flow's numbers", fix="put it in an array")
        case _:
            media = to_media(constant)
            message.media, message.mimetype = media.data, media.mimetype
