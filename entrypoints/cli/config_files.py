"""Changes values in another program's TOML or JSON file, and leaves all else in it, comments too, as it is."""

import codecs
import json
import re
import stat
import tomllib
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import json5
import tomlkit
from tomlkit.items import Table

from ...adapters.system import atomic
from ...domain.errors import Code, Failure

Keys = tuple[str, ...]

_SPACE = re.compile(r"(?:\s|//[^\r\n]*|/\*.*?\*/)*", re.DOTALL)
_INDENT = "  "
_OWNER_ONLY = 0o600


@attrs.define
class ConfigFile:
    """A file's text while it is being changed. `values` is always what that text means."""

    path: Path
    is_toml: bool  # Else it is JSON, which may have comments and trailing commas.
    text: str = ""
    values: dict[str, Any] = attrs.Factory(dict[str, Any])
    stored: bytes = b""  # The file as it was read.

    @classmethod
    def read(cls, path: Path, is_toml: bool) -> "ConfigFile":
        """A file that does not exist is empty. Raises `Failure` for one that is not understood."""
        file = cls(path, is_toml, stored=path.read_bytes() if path.exists() else b"")
        try:
            file._take(file.stored.decode("utf-8-sig"))
        except ValueError as error:
            raise file.refused(str(error).replace("<string>:", "line ")) from None
        return file

    def refused(self, reason: str) -> Failure:
        advice = "Mend it, or leave out --write and paste the entry."
        return Failure(Code.INVALID_ARGUMENT, f"{self.path} was left as it is: {reason}. {advice}")

    def merge(self, added: dict[str, Any], keys: Keys = ()) -> None:
        """Put in these values at any depth, beside those that are there."""
        present = _at(self.values, keys)
        for key, value in added.items() if self.is_toml else reversed(added.items()):
            if isinstance(value, dict) and isinstance(present.get(key), dict):
                self.merge(value, (*keys, key))
            elif isinstance(value, dict) and key in present:
                raise self.refused(f"its {key} does not hold named entries")
            elif key not in present or present[key] != value:
                self.set((*keys, key), value)

    def set(self, keys: Keys, value: Any) -> None:
        """Add or replace one value, in a table that exists."""
        edit = _with_toml_value if self.is_toml else _with_json_value
        self._change(partial(edit, self.text, keys, value), _with_value(self.values, keys, value))

    def remove(self, keys: Keys, names: Collection[str]) -> None:
        """Take these names out of a table."""
        kept = {name: value for name, value in _at(self.values, keys).items() if name not in names}
        if self.is_toml:
            self._change(partial(_without_toml_values, self.text, keys, names), _with_value(self.values, keys, kept))
        else:
            self.set(keys, kept)

    def _change(self, edit: Callable[[], str], expected: dict[str, Any]) -> None:
        try:
            edited = edit()
            self._take(re.sub(r"\r?\n", "\r\n", edited) if "\r\n" in self.text else edited)
        except ValueError as error:
            raise self.refused(f"the entry does not fit its layout ({error})") from None
        if self.values != expected:
            raise self.refused("the entry does not fit its layout")

    def save(self, private: bool) -> bool:
        """Write the text at one stroke, and say whether it is new. Only its owner can read a `private` file."""
        target = self.path.resolve()  # A link to the file stays a link.
        content = (codecs.BOM_UTF8 if self.stored.startswith(codecs.BOM_UTF8) else b"") + self.text.encode()
        if content == self.stored:
            if private:
                target.chmod(stat.S_IMODE(target.stat().st_mode) & _OWNER_ONLY)
            return False
        if target.exists() and not target.stat().st_mode & stat.S_IWUSR:  # A rename would replace it all the same.
            raise self.refused("it is read-only")
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic.draft_of(target) as draft:
            # The file may hold other servers' secrets, so the draft is never open to more people than it is.
            draft.touch(_OWNER_ONLY if private or target.exists() else 0o666)
            draft.write_bytes(content)
            atomic.sync(draft)
            if target.exists() and not private:
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
        return True

    def _take(self, text: str) -> None:
        if self.is_toml:
            values: Any = tomllib.loads(text)
        else:
            values = {} if _skip(text, 0) == len(text) else json5.loads(text, allow_duplicate_keys=False)
        if not isinstance(values, dict):
            raise ValueError("it does not hold an object")
        self.text, self.values = text, values


def _at(table: Any, keys: Keys) -> Any:
    for key in keys:
        table = table[key]
    return table


def _with_value(values: dict[str, Any], keys: Keys, value: Any) -> dict[str, Any]:
    return values | {keys[0]: _with_value(values[keys[0]], keys[1:], value) if keys[1:] else value}


def _with_toml_value(text: str, keys: Keys, value: Any) -> str:
    if len(keys) == 2:  # A new entry goes last. Elsewhere it could come between a table and the comment above it.
        return f"{text}\n{_with_toml_value('', keys[:1], {keys[1]: value})}"
    document = tomlkit.parse(text)
    _at(document, keys[:-1])[keys[-1]] = _toml_item(value, len(keys))
    return document.as_string()


def _without_toml_values(text: str, keys: Keys, names: Collection[str]) -> str:
    """For tomlkit, the comments above a table end the one before it. So a table is emptied, and loses its header."""
    document = tomlkit.parse(text)
    table = _at(document, keys)
    for name in [name for name in table if name in names]:
        if isinstance(table[name], Table):
            for inner in list(table[name]):
                del table[name][inner]
        else:
            del table[name]
    header = r"\.".join(map(re.escape, keys)) + rf"\.(?:{'|'.join(map(re.escape, names))})"
    return re.sub(rf"(?m)^[ \t]*\[{header}\].*\n?", "", document.as_string())


def _toml_item(value: Any, depth: int) -> Any:
    """A table within an entry is written inline, so that a key which the user adds below belongs to the entry."""
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table() if depth > 2 else tomlkit.table(is_super_table=depth == 1)
    table.update({key: _toml_item(item, depth + 1) for key, item in value.items()})
    return table


def _with_json_value(text: str, keys: Keys, value: Any) -> str:
    """A new member goes first, where it needs no change to the commas and comments of the others."""
    start = _skip(text, 0)
    if start == len(text):
        text = f"{text}\n{{}}\n".lstrip("\n")
        start = _skip(text, 0)
    for key in keys[:-1]:
        start = dict(_members(text, start))[key].start
    margin = "\n" + _INDENT * len(keys)
    written = json.dumps(value, indent=_INDENT, ensure_ascii=False).replace("\n", margin)
    members = dict(_members(text, start))
    if old := members.get(keys[-1]):
        return text[: old.start] + written + text[old.stop :]
    ending = "," if members else margin.removesuffix(_INDENT)
    return f"{text[: start + 1]}{margin}{json.dumps(keys[-1])}: {written}{ending}{text[start + 1 :]}"


def _members(text: str, start: int) -> Iterator[tuple[str, range]]:
    """The names of the object whose brace is at `start`, each with the place of its value."""
    position = _skip(text, start + 1)
    while text[position] != "}":
        name, error, end = json5.parse(text, start=position, consume_trailing=False)
        if error:
            raise ValueError("a name has no quotes")
        first = _skip(text, _skip(text, end) + 1)
        end = json5.parse(text, start=first, consume_trailing=False)[2]
        yield str(name), range(first, end)
        position = _skip(text, end)
        if text[position] == ",":
            position = _skip(text, position + 1)


def _skip(text: str, position: int) -> int:
    """Where the next thing starts that is neither a space nor a comment."""
    space = _SPACE.match(text, position)
    return space.end() if space else position
