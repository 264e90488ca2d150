"""A tool's schema as it is listed. A model reads the whole list on every turn, so it says only what a call needs."""

from typing import Any

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum")
_SILENT_IF_EMPTY = ("default", "required", "additionalProperties")


def brief(schema: dict[str, Any]) -> dict[str, Any]:
    """A JSON Schema without its bounds, and without keywords whose value is false, zero or empty.

    The server checks every call itself, and its refusal gives the bound or the names that are known.
    """
    kept: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in _BOUNDS or (keyword in _SILENT_IF_EMPTY and not value):
            continue
        if keyword == "properties":
            kept[keyword] = {name: brief(part) for name, part in value.items()}
        else:
            kept[keyword] = brief(value) if isinstance(value, dict) else value
    return kept
