"""Renders the templates. Every value is escaped, so whatever a user or a model wrote can only ever be text."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import jinja2

from ...domain.labels import label
from ...domain.results.tables import flat, tabulate
from . import assets, figures, job_words

_INLINE_CHARACTERS_MAX = 40


def render(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(values)


def _to_the_minute(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_short(value: Any) -> bool:
    """Whether a value can stand in one line with others."""
    return len(str(value)) <= _INLINE_CHARACTERS_MAX


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_sparse_records(values: list[Any]) -> bool:
    """Whether records have so few fields in common, as changes to a model do, that a table would be mostly blank."""
    if not all(isinstance(value, Mapping) for value in values):
        return False
    return len(values) == 1 or not set.intersection(*map(set, values))


def _table_of(records: list[Mapping[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    return tabulate([flat(record) for record in records])


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_FILTERS: dict[str, Any] = {
    "case": job_words.case,
    "duration": figures.duration,
    "exactly": figures.exactly,
    "figures": figures.figures,
    "job_title": job_words.title,
    "label": label,
    "size": figures.size,
    "status_words": job_words.STATUS_WORDS.get,
    "tabulate": _table_of,
    "text": figures.text,
    "to_the_minute": _to_the_minute,
    "tool_words": job_words.tool_words,
}
_TESTS: dict[str, Any] = {
    "list": _is_list,
    "short": _is_short,
    "numeric": _is_number,
    "sparse_records": _is_sparse_records,
}
_GLOBALS: dict[str, Any] = {"joined_modules": assets.joined_modules, "static_files": assets.static_files}
_environment.globals.update(_GLOBALS)
_environment.filters.update(_FILTERS)
_environment.tests.update(_TESTS)
