"""Turns records into JSON values, and JSON values back into records.

A record is a named tuple or a dataclass, and becomes an object. Its annotations say how each field
is read, so a new field needs no code here. A missing key takes its field's default, and an unknown
key is skipped.
"""

from __future__ import annotations

import functools
import os
import typing
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, TypeVar

_T = TypeVar("_T")
_Reader = Callable[[Any], Any]

#: For each plain type, the types of the JSON values that it accepts.
_PLAIN: dict[object, tuple[type, ...]] = {
    str: (str,),
    int: (int,),
    float: (int, float),
    bool: (bool,),
    NoneType: (NoneType,),
}


class MisfitError(ValueError):
    """A JSON value does not fit its record. It names the outermost field at fault."""

    def __init__(self, key: str = "") -> None:
        super().__init__(f"`{key}` is missing or wrong" if key else "it has the wrong shape")


def encode(value: Any) -> Any:
    """The value with a dictionary for each record, and a string for each path."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if names := _field_names(value):
        return {name: encode(getattr(value, name)) for name in names}
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return os.fspath(value)


def decode(kind: type[_T], data: object, *, trusted: bool = False) -> _T:
    """The `kind` that `data` stands for. Raises MisfitError.

    With `trusted`, strings, numbers and booleans are taken as they come, and a named tuple may be
    an array. That is for what freshcheck has just written, and not for a file that is kept.
    """
    record: _T = _reader(typing.cast(Any, kind), trusted)(data)
    return record


def _field_names(record: object) -> Any:
    return getattr(record, "_fields", None) or getattr(record, "__dataclass_fields__", None)


@functools.cache
def _reader(kind: Any, trusted: bool) -> _Reader:
    """A function that reads one type. It is made once, since a report has thousands of records."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any or (trusted and kind in _PLAIN):
        return _as_it_is
    if kind in _PLAIN:
        return functools.partial(_checked, _PLAIN[kind])
    if origin in (UnionType, typing.Union):
        # Only the checks tell one member from another.
        return _one_of([_reader(each, trusted and each not in _PLAIN) for each in arguments])
    if origin is None:
        return _record(kind, trusted) if _field_names(kind) else _constructed(kind)
    if issubclass(origin, Mapping):
        return _mapping(_reader(arguments[1], trusted))
    if origin is tuple and arguments[-1] is not Ellipsis:
        return _fixed_tuple([_reader(each, trusted) for each in arguments])
    return _sequence(list if origin is list else tuple, _reader(arguments[0], trusted))


def _as_it_is(data: Any) -> Any:
    return data


def _checked(types: tuple[type, ...], data: Any) -> Any:
    if type(data) not in types:
        raise MisfitError
    return data


def _constructed(kind: Callable[[Any], Any]) -> _Reader:
    """Read an enum or a path."""

    def read(data: Any) -> Any:
        try:
            return kind(data)
        except (TypeError, ValueError):
            raise MisfitError from None

    return read


def _one_of(readers: list[_Reader]) -> _Reader:
    def read(data: Any) -> Any:
        for reader in readers:
            try:
                return reader(data)
            except MisfitError:
                continue
        raise MisfitError

    return read


def _mapping(read_item: _Reader) -> _Reader:
    return lambda data: {key: read_item(item) for key, item in _checked((dict,), data).items()}


def _sequence(container: type, read_item: _Reader) -> _Reader:
    return lambda data: container(map(read_item, _checked((list,), data)))


def _fixed_tuple(readers: list[_Reader]) -> _Reader:
    def read(data: Any) -> Any:
        if len(_checked((list,), data)) != len(readers):
            raise MisfitError
        return tuple(reader(item) for reader, item in zip(readers, data, strict=True))

    return read


def _record(kind: Any, trusted: bool) -> _Reader:
    readers = {name: _reader(hint, trusted) for name, hint in typing.get_type_hints(kind).items()}
    in_order = list(readers.values())

    def read(data: Any) -> Any:
        if trusted and type(data) is list:  # a named tuple, as `json` writes one
            return kind._make([reader(item) for reader, item in zip(in_order, data, strict=True)])
        _checked((dict,), data)
        values = {}
        for name, reader in readers.items():
            if name in data:
                try:
                    values[name] = reader(data[name])
                except MisfitError:
                    raise MisfitError(name) from None
        try:
            return kind(**values)
        except TypeError:  # fields with no default come first
            raise MisfitError(next(name for name in readers if name not in data)) from None

    return read
