"""A declared program's arguments, and the command line that their values make."""

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from ....domain.arguments import Folder, argument, parse
from ....domain.errors import Failure

PLACEHOLDER = re.compile(r"\{(\w+)\}")

_TYPES = {"file": Path, "folder": Folder, "string": str, "number": float, "integer": int, "boolean": bool}
_CPUS = "cpus"  # Unless an argument has this name, it stands for the job's cores.


@attrs.frozen(kw_only=True)
class Argument:
    """One argument, as the settings file declares it."""

    type: Literal["file", "folder", "string", "number", "integer", "boolean"]
    description: str | None = None
    default: Any = None
    choices: tuple[Any, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    optional: bool = False
    switch: str | None = None  # The item that a true boolean becomes. A false one becomes no item.

    def __attrs_post_init__(self) -> None:
        if self.type in ("file", "folder") and (self.default is not None or self.choices):
            raise ValueError(f"a {self.type} has no default or choices. Make it optional, or name it in the command")
        if not self.is_number and (self.minimum is not None or self.maximum is not None):
            raise ValueError("only a number or an integer has a minimum or a maximum")
        if self.switch is not None and self.type != "boolean":
            raise ValueError("only a boolean can be a switch")

    @property
    def is_number(self) -> bool:
        return self.type in ("number", "integer")

    @property
    def may_be_absent(self) -> bool:
        return self.optional and self.default is None and self.switch is None

    def annotation(self) -> Any:
        return _TYPES[self.type] | None if self.may_be_absent else _TYPES[self.type]

    def field(self, name: str) -> Any:
        """Its field of an attrs class. Some hosts drop all of a schema but the description, so that says it all."""
        default = False if self.switch is not None and self.default is None else self.default
        general = f"A {self.type}'s path." if self.type in ("file", "folder") else f"The {name}."
        facts = {
            "One of": ", ".join(map(_as_text, self.choices)) or None,
            "At least": self.minimum,
            "At most": self.maximum,
            "Default": default,
        }
        sentences = [f"{words} {_as_text(fact)}." for words, fact in facts.items() if fact not in (None, "")]
        return argument(
            " ".join([self.description or general, *sentences]),
            default=attrs.NOTHING if default is None and not self.optional else default,
            minimum=self.minimum,
            maximum=self.maximum,
            choices=self.choices,
        )


@attrs.frozen
class CommandLine:
    """A command in which `{name}` stands for an argument's value. A group of items is passed whole or not at all."""

    groups: Sequence[Sequence[str]]
    arguments: Mapping[str, Argument]

    @classmethod
    def of(cls, command: Sequence[Any], arguments: Mapping[str, Any]) -> "CommandLine":
        """From the settings' form, where an item is text or a list of it, and an argument is a type or a table."""
        groups = [[item] if isinstance(item, str) else item for item in command]
        if not all(isinstance(group, list) and all(isinstance(item, str) for item in group) for group in groups):
            raise ValueError("each item of command must be text, or a list of text")
        line = cls(groups, {name: _declared(name, given) for name, given in arguments.items()})
        if not command or not isinstance(command[0], str) or line._used_in(command[0]):
            raise ValueError("command must start with the program itself, not with an argument")
        for group, given in zip(groups, command, strict=True):
            for item in group:
                line._check_item(item, in_list=isinstance(given, list))
        return line

    def arguments_class(self) -> type:
        """An attrs class of the arguments, like the one that a calculation's function declares."""
        fields = {name: one.field(name) for name, one in self.arguments.items()}
        annotations = {name: one.annotation() for name, one in self.arguments.items()}

        def check(values: object) -> None:
            self._refuse_options(values)

        body = {"__annotations__": annotations, "__attrs_post_init__": check}
        return attrs.make_class("Arguments", fields, class_body=body, frozen=True, slots=True, kw_only=True)

    def check_defaults(self) -> None:
        """Raise unless each default and choice is a value that a caller could give."""
        for name, one in self.arguments.items():
            own = (*one.choices, *([] if one.default is None else [one.default]))
            alone = CommandLine([], {name: one}).arguments_class() if own else object
            for value in own:
                try:
                    parse(alone, {name: value})
                except Failure as failure:
                    raise ValueError(f"{name} cannot have the default or choice {value!r}: {_fault(failure)}") from None

    def filled(self, values: object, cpus: int) -> list[str]:
        """The items that the program is started with."""
        return [self._filled(item, values, cpus) for item in self._passed(values)]

    def named_by(self, text: str) -> tuple[str, Argument] | None:
        """The argument of which the text is the placeholder, and no more."""
        placeholder = PLACEHOLDER.fullmatch(text)
        name = placeholder[1] if placeholder else ""
        return (name, self.arguments[name]) if name in self.arguments else None

    def _used_in(self, item: str) -> list[str]:
        return [name for name in PLACEHOLDER.findall(item) if name in self.arguments]

    def _check_item(self, item: str, in_list: bool) -> None:
        if PLACEHOLDER.fullmatch(item) and not self.named_by(item) and item != f"{{{_CPUS}}}":
            raise ValueError(f"command uses {item}, which is not among its arguments")
        for name in self._used_in(item):
            if self.arguments[name].switch is not None and not self.named_by(item):
                raise ValueError(f"{name} is a switch, so {{{name}}} must be a whole item of command")
            if self.arguments[name].may_be_absent and not in_list:
                raise ValueError(
                    f"{name} is optional, so put its item into a list with any others that must go when it is "
                    f'absent, as in ["solver", ["--{name}", "{{{name}}}"]]'
                )

    def _passed(self, values: object) -> Iterator[str]:
        """The items of those groups that need no absent argument, and no switch that is off."""

        def is_given(name: str) -> bool:
            value = getattr(values, name)
            return value is not None if self.arguments[name].switch is None else value

        for group in self.groups:
            if all(is_given(name) for item in group for name in self._used_in(item)):
                yield from group

    def _filled(self, item: str, values: object, cpus: int = 1) -> str:
        def text(match: re.Match[str]) -> str:
            if match[1] not in self.arguments:
                return str(cpus) if match[1] == _CPUS else match[0]
            return self.arguments[match[1]].switch or _as_text(getattr(values, match[1]))

        return PLACEHOLDER.sub(text, item)

    def _refuse_options(self, values: object) -> None:
        """Refuse a caller's text that the program would take for an option. The declaration's own may be one."""
        for item in self._passed(values):
            if item == "--":  # By convention, no option follows.
                return
            first = PLACEHOLDER.match(item)
            one = self.arguments.get(first[1]) if first else None
            if first and one and one.type == "string" and self._filled(item, values).startswith("-"):
                value = getattr(values, first[1])
                if not (value and value in (one.default, *one.choices)):
                    raise ValueError(f"{first[1]} cannot start with '-', which the program would take for an option")


def _declared(name: str, given: Any) -> Argument:
    if not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII) or keyword.iskeyword(name):
        raise ValueError(f"{name!r} cannot name an argument: use letters, digits and underscores")
    if isinstance(given, str) and given in _TYPES:  # This spares each job the compiling of a parser.
        return Argument(type=given)  # pyright: ignore[reportArgumentType]
    try:
        return parse(Argument, given if isinstance(given, dict) else {"type": given})
    except Failure as failure:
        raise ValueError(f"the argument {name}: {_fault(failure)}") from None


def _fault(failure: Failure) -> str:
    return failure.message.removeprefix("Invalid arguments: ").removesuffix(".")


def _as_text(value: object) -> str:
    if isinstance(value, Path):
        return str(value.absolute())
    if isinstance(value, str):
        return value
    return str(value).lower().removesuffix(".0")  # True becomes "true", and 2.0 becomes "2".
