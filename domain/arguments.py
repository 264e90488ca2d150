"""A tool's arguments are an attrs class: the source of its JSON Schema and of every check on a call.

Fields may be `str`, `int`, `float`, `bool`, `Path` (an input file), a `Literal`, an `Enum`, another attrs
class, `Any`, a `list`, `tuple[X, ...]` or `dict[str, X]` of these, or any of them `| None`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, StrEnum
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import list_structure_factory
from cattrs.v import format_exception

from .errors import Code, Failure

A = TypeVar("A")

_JSON_TYPES: dict[Any, str] = {
    str: "string",
    Path: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
}


def argument(
    description: str,
    *,
    default: Any = attrs.NOTHING,
    minimum: float | None = None,
    maximum: float | None = None,
    above: float | None = None,
) -> Any:
    """A described field. Some hosts drop bounds and defaults from a schema, so describe those in words too."""
    bounds = {
        "minimum": (minimum, attrs.validators.ge),
        "maximum": (maximum, attrs.validators.le),
        "exclusiveMinimum": (above, attrs.validators.gt),
    }
    given = {keyword: (bound, check) for keyword, (bound, check) in bounds.items() if bound is not None}
    checks = [check(bound) for bound, check in given.values()]
    return attrs.field(
        default=default,
        validator=attrs.validators.optional(checks) if checks else None,
        metadata={"schema": {"description": description} | {key: bound for key, (bound, _) in given.items()}},
    )


def schema(kind: Any) -> dict[str, Any]:
    """The JSON Schema of a type, without the unions and references that some hosts refuse."""
    kind = _required(kind)
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if kind is Any:
        return {"description": "Any JSON value."}
    if kind in _JSON_TYPES:
        return {"type": _JSON_TYPES[kind]}
    if origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
        choices = _choices(kind)
        return {"type": _JSON_TYPES[type(choices[0])], "enum": choices}
    if origin in (list, tuple, Sequence):
        return {"type": "array", "items": schema(parts[0] if parts else Any)}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": schema(parts[1] if parts else Any)}
    if attrs.has(kind):
        fields = attrs.fields(attrs.resolve_types(kind))
        return {
            "type": "object",
            "properties": {field.name: _field_schema(field) for field in fields},
            "required": [field.name for field in fields if field.default is attrs.NOTHING],
            "additionalProperties": False,
        }
    raise TypeError(f"{kind} cannot be the type of an argument")


def parse(kind: type[A], values: Mapping[str, Any]) -> A:
    """Check JSON values against an arguments class. A `ValueError` from the class's validators is shown."""
    try:
        return _converter.structure(values, kind)
    except cattrs.BaseValidationError as error:
        faults = [
            fault.replace(" @ $.", " in ").replace(" @ $", "")
            for fault in cattrs.transform_error(error, format_exception=_explain)
        ]
        raise Failure(Code.INVALID_ARGUMENT, f"Invalid arguments: {'; '.join(faults[:10])}.") from None


def has_converter(kind: Any) -> bool:
    """Whether a field at any depth has one. Arguments are parsed again in the job, so it would convert twice."""
    fields = attrs.fields(attrs.resolve_types(kind)) if attrs.has(kind) else ()
    return any(field.converter or has_converter(field.type) for field in fields) or any(
        map(has_converter, get_args(kind))
    )


def prepare(kind: type) -> None:
    """Compile now what `parse` would on its first use of a class."""
    _converter.get_structure_hook(kind)


def plain(arguments: object) -> dict[str, Any]:
    """Parsed arguments as JSON values with every default spelled out, so equal calls look the same."""
    return _converter.unstructure(arguments)


def map_files(value: Any, change: Callable[[Path], Path]) -> Any:
    """Parsed arguments with every input file, at any depth, replaced by `change(file)`."""
    if isinstance(value, Path):
        return change(value)
    if isinstance(value, list | tuple):
        return type(value)(map_files(item, change) for item in value)
    if isinstance(value, dict):
        return {key: map_files(item, change) for key, item in value.items()}
    if attrs.has(type(value)):
        fields = attrs.fields(type(value))
        return attrs.evolve(value, **{f.alias: map_files(getattr(value, f.name), change) for f in fields})
    return value


def _required(kind: Any) -> Any:
    if get_origin(kind) not in (Union, UnionType):
        return kind
    options = [option for option in get_args(kind) if option is not NoneType]
    return options[0] if len(options) == 1 else kind


def _choices(kind: Any) -> list[Any]:
    return list(get_args(kind)) or [member.value for member in kind]


def _field_schema(field: "attrs.Attribute[Any]") -> dict[str, Any]:
    shown = type(field.default) in (str, int, float, bool)
    return schema(field.type) | field.metadata.get("schema", {}) | ({"default": field.default} if shown else {})


def _explain(error: BaseException, kind: type | None) -> str:
    if isinstance(error, cattrs.ForbiddenExtraKeysError):
        known = ", ".join(attrs.fields_dict(error.cl))
        return f"unknown name {', '.join(sorted(error.extra_fields))} (known: {known})"
    return str(error) if isinstance(error, ValueError | Failure) else format_exception(error, kind)


def _refuse(value: object, expected: str) -> ValueError:
    return ValueError(f"expected {expected}, got {value!r:.60}")


def _number(value: Any, kind: type) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e308:
        raise _refuse(value, "a finite number")
    if kind is int and (value != math.floor(value) or abs(value) > 2**53):  # No JSON reader is exact beyond.
        raise _refuse(value, "a whole number")
    return kind(value) + 0  # Adding zero turns -0.0 into 0.0.


def _text(value: Any, kind: type) -> Any:
    # Models often send an id such as "10" as a number.
    if type(value) not in (str, int) or "\0" in str(value) or (kind is Path and not value):
        raise _refuse(value, "a file's path" if kind is Path else "text")
    str(value).encode()  # Refuses a lone surrogate, which no store or file name can hold.
    return kind(str(value))


def _flag(value: Any, _: type) -> bool:
    if not isinstance(value, bool):
        raise _refuse(value, "true or false")
    return value


def _choice(value: Any, kind: Any) -> Any:
    if value not in _choices(kind):
        raise _refuse(value, f"one of {', '.join(map(str, _choices(kind)))}")
    return value if get_args(kind) else kind(value)


def _anything(value: Any, _: type) -> Any:
    if isinstance(value, dict):
        return {_text(key, str): _anything(item, object) for key, item in value.items()}
    if isinstance(value, list):
        return [_anything(item, object) for item in value]
    if isinstance(value, float):
        return _number(value, float)
    return _text(value, str) if isinstance(value, str) else value


def _guarded(expected: type, name: str) -> Callable[[Any], Callable[[Any, Any], Any]]:
    """cattrs would take text for a list of its letters, and a list for a map."""

    def factory(kind: Any) -> Callable[[Any, Any], Any]:
        origin, parts = get_origin(kind) or kind, get_args(kind)
        if attrs.has(kind):
            hook: Any = _converter.gen_structure_attrs_fromdict(kind)
        elif expected is dict:
            hook = _converter.gen_structure_mapping(dict[str, parts[1] if parts else Any])
        else:
            hook = list_structure_factory(list[parts[0] if parts else Any], _converter)

        def structure(value: Any, _: Any) -> Any:
            if not isinstance(value, expected):
                raise _refuse(value, name)
            return tuple(hook(value, kind)) if origin in (tuple, Sequence) else hook(value, kind)

        return structure

    return factory


_converter = cattrs.Converter(forbid_extra_keys=True, unstruct_collection_overrides={Sequence: list})
for _kind, _hook in {int: _number, float: _number, str: _text, Path: _text, bool: _flag}.items():
    _converter.register_structure_hook(_kind, _hook)
_converter.register_structure_hook(Enum, _choice)
_converter.register_structure_hook(StrEnum, _choice)
_converter.register_structure_hook_func(lambda kind: kind is Any, _anything)
_converter.register_structure_hook_func(lambda kind: get_origin(kind) is Literal, _choice)
_converter.register_structure_hook_factory(
    lambda kind: (get_origin(kind) or kind) in (list, tuple, Sequence), _guarded(list, "a list")
)
_converter.register_structure_hook_factory(
    lambda kind: (get_origin(kind) or kind) in (dict, Mapping) or attrs.has(kind), _guarded(dict, "an object")
)
