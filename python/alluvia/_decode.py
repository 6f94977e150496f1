"""Turns the core's JSON into the classes of `results`, by their annotations."""

from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

_annotations = cache(get_type_hints)


def decode(kind: type[T], json: Any) -> T:
    """A key that the JSON leaves out becomes the field's default, an empty list or None."""
    result: T = _decode(kind, json)
    return result


def _decode(kind: Any, json: Any) -> Any:
    if get_origin(kind) is list:
        return [_decode(get_args(kind)[0], item) for item in json or []]
    if json is None:
        return None
    if get_origin(kind) is UnionType:
        return _decode(get_args(kind)[0], json)
    if isinstance(kind, type) and is_dataclass(kind):
        fields = _annotations(kind).items()
        given = [(name, own) for name, own in fields if name in json or not hasattr(kind, name)]
        return kind(**{name: _decode(own, json.get(name)) for name, own in given})
    return json
