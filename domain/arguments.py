"""A tool's arguments are an attrs class: the source of its JSON Schema and of every check on a call.

Fields may be `str`, `int`, `float`, `bool`, `Path` (an input file), `Folder`, a `Literal`, an `Enum`, another attrs
class, `Any`, a `list`, `tuple` or `dict[str, X]` of these, or any of them `| None`.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from enum import Enum, StrEnum
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import list_structure_factory
from cattrs.v import format_exception

from .errors import Code, Failure

A = TypeVar("A")
_Hook = Callable[[Any, Any], Any]  # Turns a JSON value into a value of the given type.

_SystemPath = Path if TYPE_CHECKING else type(Path())  # Before Python 3.12, `Path` itself can have no subclass.


class Folder(_SystemPath):
    """The type of an argument that is an input folder. A calculation gets a copy of it, with all that it holds."""


_JSON_TYPES: dict[Any, str] = {
    str: "string",
    Path: "string",
    Folder: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
}


def argument(
    description: str = "",
    *,
    default: Any = attrs.NOTHING,
    minimum: float | None = None,
    maximum: float | None = None,
    above: float | None = None,
    choices: Sequence[Any] = (),
) -> Any:
    """Declare a field with a description or bounds.

    Some hosts drop bounds and defaults from a schema, so give those that matter in the description too.
    """
    described: dict[str, Any] = {"description": description} if description else {}
    validators: list[Any] = []
    for keyword, bound, validator in (
        ("minimum", minimum, attrs.validators.ge),
        ("maximum", maximum, attrs.validators.le),
        ("exclusiveMinimum", above, attrs.validators.gt),
    ):
        if bound is not None:
            described[keyword] = bound
            validators.append(validator(bound))
    if choices:
        described["enum"] = list(choices)
        validators.append(lambda _, field, value: _check_among(choices, field.name, value))
    return attrs.field(
        default=default,
        validator=attrs.validators.optional(validators) if validators else None,
        metadata={"schema": described},
    )


def schema(cls: Any) -> dict[str, Any]:
    """The JSON Schema of a type, without the unions and references that some hosts refuse."""
    cls = _without_none(cls)
    origin = _origin(cls)
    parts = get_args(cls)
    if cls is Any:
        return {"description": "Any JSON value."}
    if cls in _JSON_TYPES:
        return {"type": _JSON_TYPES[cls]}
    if origin is Literal or (isinstance(cls, type) and issubclass(cls, Enum)):
        choices = _choices(cls)
        return {"type": _JSON_TYPES[type(choices[0])], "enum": choices}
    if _is_fixed_tuple(cls):
        return _fixed_tuple_schema(parts)
    if origin in (list, tuple, Sequence):
        return {"type": "array", "items": schema(parts[0] if parts else Any)}
    if origin in (dict, Mapping):
        if parts and parts[0] not in (str, Any):
            raise TypeError(f"{cls} cannot be the type of an argument, because the keys of a JSON object are text")
        return {"type": "object", "additionalProperties": schema(parts[1] if parts else Any)}
    if attrs.has(cls):
        fields = attrs.fields(attrs.resolve_types(cls))
        return {
            "type": "object",
            "properties": {field.name: _field_schema(field) for field in fields},
            "required": [field.name for field in fields if field.default is attrs.NOTHING],
            "additionalProperties": False,
        }
    raise TypeError(f"{cls} cannot be the type of an argument")


def parse(cls: type[A], values: Mapping[str, Any]) -> A:
    """Check JSON values against an arguments class. A `ValueError` from the class's validators is shown."""
    try:
        return _converter.structure(values, cls)
    except cattrs.BaseValidationError as error:
        faults = [
            fault.replace(" @ $.", " in ").replace(" @ $", "")
            for fault in cattrs.transform_error(error, format_exception=_explain)
        ]
        raise Failure(Code.INVALID_ARGUMENT, f"Invalid arguments: {'; '.join(faults[:10])}.") from None


def with_near_matches(unknown: Iterable[str], known: Collection[str]) -> str:
    """Names that were not understood, each with the known name that it may be a misspelling of."""
    explained: list[str] = []
    for name in sorted(unknown)[:10]:
        near = get_close_matches(name[:80].lower(), known, n=1)
        explained.append(f"{name:.80} (did you mean {near[0]}?)" if near else f"{name:.80}")
    return ", ".join(explained)


def has_converter(cls: Any) -> bool:
    """Whether a field at any depth has a converter. Arguments are parsed again in the job, so it would run twice."""
    fields = attrs.fields(attrs.resolve_types(cls)) if attrs.has(cls) else ()
    if any(field.converter or has_converter(field.type) for field in fields):
        return True
    return any(has_converter(part) for part in get_args(cls))


def prepare(cls: type) -> None:
    """Compile now what `parse` would on its first use of a class."""
    _converter.get_structure_hook(cls)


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


def _without_none(cls: Any) -> Any:
    if get_origin(cls) not in (Union, UnionType):
        return cls
    options = [option for option in get_args(cls) if option is not NoneType]
    return options[0] if len(options) == 1 else cls


def _may_be_none(cls: Any) -> bool:
    return cls is Any or _without_none(cls) is not cls


def _origin(cls: Any) -> Any:
    """`list` for both `list` and `list[int]`."""
    return get_origin(cls) or cls


def _is_fixed_tuple(cls: Any) -> bool:
    parts = get_args(cls)
    return get_origin(cls) is tuple and bool(parts) and parts[-1] is not Ellipsis


def _fixed_tuple_schema(parts: tuple[Any, ...]) -> dict[str, Any]:
    described = {"type": "array", "minItems": len(parts), "maxItems": len(parts)}
    items = [schema(part) for part in parts]
    if all(item == items[0] for item in items):
        return described | {"items": items[0]}
    # Some hosts refuse an array whose schema has no "items".
    return described | {"prefixItems": items, "items": schema(Any)}


def _choices(cls: Any) -> list[Any]:
    return list(get_args(cls)) or [member.value for member in cls]


def _field_schema(field: "attrs.Attribute[Any]") -> dict[str, Any]:
    described = schema(field.type) | field.metadata.get("schema", {})
    if type(field.default) in (str, int, float, bool):
        described["default"] = field.default
    return described


def _explain(error: BaseException, cls: type | None) -> str:
    if isinstance(error, cattrs.ForbiddenExtraKeysError):
        known = attrs.fields_dict(error.cl)
        return f"unknown name {with_near_matches(error.extra_fields, known)} (known: {', '.join(known)})"
    return str(error) if isinstance(error, ValueError | Failure) else format_exception(error, cls)


def _refuse(value: object, expected: str) -> ValueError:
    return ValueError(f"expected {expected}, got {value!r:.60}")


def _check_among(choices: Sequence[Any], name: str, value: object) -> None:
    if value not in choices:
        raise _refuse(value, f"{name} to be one of {', '.join(map(str, choices))}")


def _number(value: Any, cls: type) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e308:
        raise _refuse(value, "a finite number")
    if cls is int and (value != math.floor(value) or abs(value) > 2**53):  # No JSON reader is exact beyond.
        raise _refuse(value, "a whole number")
    return cls(value) + 0  # Adding zero turns -0.0 into 0.0.


def _text(value: Any, cls: type) -> Any:
    # Models often send an id such as "10" as a number.
    if type(value) not in (str, int) or "\0" in str(value) or (issubclass(cls, Path) and not value):
        raise _refuse(value, {Path: "a file's path", Folder: "a folder's path"}.get(cls, "text"))
    str(value).encode()  # Refuses a lone surrogate, which no store or file name can hold.
    return cls(str(value))


def _flag(value: Any, _: type) -> bool:
    if not isinstance(value, bool):
        raise _refuse(value, "true or false")
    return value


def _choice(value: Any, cls: Any) -> Any:
    if value not in _choices(cls):
        raise _refuse(value, f"one of {', '.join(map(str, _choices(cls)))}")
    return value if get_args(cls) else cls(value)


def _anything(value: Any, _: type) -> Any:
    if isinstance(value, dict):
        return {_text(key, str): _anything(item, object) for key, item in value.items()}
    if isinstance(value, list):
        return [_anything(item, object) for item in value]
    if isinstance(value, float):
        return _number(value, float)
    return _text(value, str) if isinstance(value, str) else value


def _list_hook(cls: Any) -> _Hook:
    """Unlike the hook that cattrs has, this does not take text for a list of its letters."""
    parts = get_args(cls)
    structure_items = list_structure_factory(list[parts[0] if parts else Any], _converter)

    def structure(value: Any, _: Any) -> Any:
        if not isinstance(value, list):
            raise _refuse(value, "a list")
        items = structure_items(value, cls)
        return items if _origin(cls) is list else tuple(items)

    return structure


def _fixed_tuple(value: Any, cls: Any) -> tuple[Any, ...]:
    parts = get_args(cls)
    if not isinstance(value, list) or len(value) != len(parts):
        raise _refuse(value, f"a list of {len(parts)} items")
    items: list[Any] = []
    for index, (item, part) in enumerate(zip(value, parts, strict=True)):
        try:
            items.append(_converter.structure(item, part))
        except Exception as error:
            # With this note, cattrs names the item in its message, as it does for a list.
            error.add_note(cattrs.IterableValidationNote(f"item {index}", index, part))
            raise cattrs.IterableValidationError("invalid item", [error], cls) from None  # pyright: ignore[reportCallIssue]
    return tuple(items)


def _object_hook(cls: Any) -> _Hook:
    """Unlike the hooks that cattrs has, this does not take a list for a map.

    A null stands for the default, in a field that has one and cannot be None: some models send every argument.
    """
    defaulted: set[str] = set()
    if attrs.has(cls):
        fields = attrs.fields(attrs.resolve_types(cls))
        defaulted = {
            field.name for field in fields if field.default is not attrs.NOTHING and not _may_be_none(field.type)
        }
        structure_entries: Any = _converter.gen_structure_attrs_fromdict(cls)
    else:
        parts = get_args(cls)
        structure_entries = _converter.gen_structure_mapping(dict[str, parts[1] if parts else Any])

    def structure(value: Any, _: Any) -> Any:
        if not isinstance(value, dict):
            raise _refuse(value, "an object")
        given = {name: item for name, item in value.items() if item is not None or name not in defaulted}
        return structure_entries(given, cls)

    return structure


def _strict_converter() -> cattrs.Converter:
    converter = cattrs.Converter(forbid_extra_keys=True, unstruct_collection_overrides={Sequence: list})
    hooks = {int: _number, float: _number, str: _text, Path: _text, bool: _flag, Enum: _choice, StrEnum: _choice}
    for scalar, hook in hooks.items():
        converter.register_structure_hook(scalar, hook)
    converter.register_structure_hook_func(lambda cls: cls is Any, _anything)
    converter.register_structure_hook_func(lambda cls: get_origin(cls) is Literal, _choice)
    converter.register_structure_hook_factory(lambda cls: _origin(cls) in (list, tuple, Sequence), _list_hook)
    converter.register_structure_hook_func(_is_fixed_tuple, _fixed_tuple)  # A later hook wins over an earlier one.
    converter.register_structure_hook_factory(
        lambda cls: _origin(cls) in (dict, Mapping) or attrs.has(cls), _object_hook
    )
    return converter


_converter = _strict_converter()
