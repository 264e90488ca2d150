"""The files that ResInsight may go on to read once it is given one.

A project names files, a summary names the run that it restarts, and a deck or a text grid includes others.
Where ResInsight searches, this errs towards too many files. It follows ResInsight's source, and is no sandbox.
Includes are read as ResInsight reads them, which is not as Flow does, so `adapters.flow.deck` has its own reader.
"""

import mmap
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path, PurePath
from typing import Any
from xml.parsers import expat

from ...domain.errors import Code, Failure
from ...domain.sessions.cases import GRID_ENDINGS
from ...domain.windows_paths import is_on_another_share

_Siblings = Callable[[Path], list[Path]]

_DEPTH_MAX = 40
_VALUE_CHARACTERS_MAX = 10_000
_VARIABLE = re.compile(r"\$\w*\$")
_TOUCHING_VARIABLES = re.compile(r"\$\w*\$\w*\$")
_INCLUDE = re.compile(rb"^[ \t]*+INCLUDE.*\n(?:\s|--.*)*+[^'\n]*'(.*)'", re.IGNORECASE | re.MULTILINE)
_ALIAS = re.compile(rb"^[ \t]*+'?(\w+)'?[ \t]+'([^'\n]*)'[ \t]*/", re.MULTILINE)


def referenced_by_project(project: Path) -> Iterator[Path]:
    """The real paths of the existing files that a project leads to.

    Each is yielded before it is read, so the caller can stop at one that is out of bounds.
    """
    siblings = _siblings()
    places = (place for name in _project_values(project) for place in _searched(name, project.parent, siblings))
    return _with_all_they_name(places, siblings)


def grids_of_project(project: Path) -> Iterator[Path]:
    """The grid files that ResInsight would find for a project, as far as that can be told."""
    siblings = _siblings()
    with suppress(Failure):
        for name in _project_values(project):
            if name.upper().endswith(GRID_ENDINGS):
                with suppress(Failure):
                    found = _searched(name, project.parent, siblings)
                    yield from islice((file for file in found if name.endswith(file.name)), 1)


def referenced_by_case(grid: Path) -> Iterator[Path]:
    """The same, for a grid file."""
    siblings = _siblings()
    return _with_all_they_name(iter(siblings(grid)), siblings)


def _with_all_they_name(files: Iterator[Path], siblings: _Siblings) -> Iterator[Path]:
    seen: set[Path] = set()
    aliases: dict[str, set[str]] = {}
    pending = [(files, False)]
    while pending:
        files, included = pending.pop()
        for file in files:
            real = Path(os.path.realpath(file))
            yield real
            ending = file.suffix.upper()
            if real in seen or not (os.access(real, os.R_OK) and real.is_file()):
                continue
            if included or ending in (".DATA", ".GRDECL"):
                seen.add(real)
                pending.append((_includes(file, aliases), True))
            elif ending in (".SMSPEC", ".FSMSPEC"):
                seen.add(real)
                pending.append((iter(siblings(file.parent / f"{_restarted(file)}.SMSPEC")), False))


def _siblings() -> _Siblings:
    """A function from a path to the files beside it with its stem. ResInsight finds a case's files in that way."""

    @cache
    def by_stem(folder: Path) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        with suppress(OSError), os.scandir(folder) as entries:
            for file in (folder / entry.name for entry in entries if entry.is_file()):
                found.setdefault(file.stem, []).append(file)
        return found

    return lambda path: [file for stem in {path.stem, path.name} for file in by_stem(path.parent).get(stem, ())]


def _searched(name: str, folder: Path, siblings: _Siblings) -> Iterator[Path]:
    """Where ResInsight looks for a file: at its path, or else by the end of that path around the project's folder."""
    path = PurePath(name.replace("\\", "/"))
    if name == "..":
        return  # This is how an object refers to its parent, as every well path does. It names no file.
    if ".." in path.parts:  # It would start at ResInsight's working directory.
        raise _unchecked(f"the path {name:.200} has `..` in it")
    if is_on_another_share(path, folder):
        return  # To look there could send the user's credentials to it.
    if path.is_absolute():
        if "*" in name:  # An ensemble's pattern, which reaches all of the folder above its first wildcard.
            above = Path(path.as_posix().partition("*")[0].rpartition("/")[0] or "/")
            if os.path.isdir(above):  # noqa: PTH112
                yield above
        yield from siblings(Path(path))
        if os.path.isfile(name):  # noqa: PTH113  (Path's raises on a long name)
            yield Path(name)
            return
    if len(path.parts) <= 1 and not path.suffix:
        return  # A plain word is not taken for a file.
    parts = path.relative_to(path.anchor).parts[-_DEPTH_MAX:]
    for base in (folder, *folder.parents):
        for start in range(len(parts)):
            yield from siblings(base.joinpath(*parts[start:]))


def _project_values(project: Path) -> set[str]:
    """Every text in a project that may be a path.

    Any field may hold one, or several with semicolons between, or variables from the project's table of files.
    """
    fields = _fields(project)
    tables = [text for tag, text in fields if tag == "ReferencedExternalFiles"]
    entries = ((_VARIABLE.search(entry), entry) for table in tables for entry in table.split(";"))
    variables = {found[0]: entry[found.end() :].strip() for found, entry in entries if found}
    if len(tables) > 1 or any(len(value) > _VALUE_CHARACTERS_MAX for value in variables.values()):
        raise _unchecked("it has two tables of files, or an entry there is too long")

    def expanded(text: str, depth: int = 0) -> str:
        if not any(name in text for name in variables.keys() & re.findall(r"(?=(\$\w*\$))", text)):
            return text
        if depth > 3 or len(text) > _VALUE_CHARACTERS_MAX or _TOUCHING_VARIABLES.search(text):
            raise _unchecked(f"the variables in {text:.200} are nested too deep, or touch each other")
        return expanded(_VARIABLE.sub(lambda found: variables.get(found[0], found[0]), text), depth + 1)

    texts = {expanded(text) for tag, text in fields if tag not in ("ReferencedExternalFiles", "DocumentFileName")}
    return {part.strip() for text in texts for part in (text, *text.split(";"))}


def _fields(project: Path) -> list[tuple[str, str]]:
    """Each XML element's tag and text. A file that is not XML has none, and is refused later as no project."""
    fields: list[tuple[str, list[str]]] = []

    def refuse(*_: object) -> None:
        # ResInsight writes none of these, and parsers differ on where they end a text.
        raise _unchecked("it has an XML comment, instruction, CDATA section or document type")

    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda tag, _: fields.append((tag.rpartition(":")[2], []))
    parser.EndElementHandler = lambda _: fields.append(("", []))
    parser.CharacterDataHandler = lambda text: fields[-1][1].append(text)
    parser.CommentHandler = parser.ProcessingInstructionHandler = refuse
    parser.StartCdataSectionHandler = parser.StartDoctypeDeclHandler = refuse
    try:
        with project.open("rb") as file:
            parser.ParseFile(file)
    except (OSError, expat.ExpatError, ValueError, LookupError):
        return []
    return [(tag, "".join(pieces)) for tag, pieces in fields]


def _includes(deck: Path, aliases: dict[str, set[str]]) -> Iterator[Path]:
    if not deck.stat().st_size:
        return
    with deck.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        names = set(map(os.fsdecode, _INCLUDE.findall(text)))
        for alias, folder in _ALIAS.findall(text):
            aliases.setdefault(f"${os.fsdecode(alias)}", set()).add(os.fsdecode(folder))
    for name in names:
        if name.count("$") > 1:
            raise _unchecked(f"{deck.name} includes {name:.200}, which has several aliases")
        spellings = {name.replace(alias, to) for alias in aliases if alias in name for to in aliases[alias]}
        places = (deck.parent / spelling.replace("\\", "/") for spelling in spellings | {name})
        yield from filter(os.path.isfile, places)


def _restarted(summary: Path) -> str:
    """The name of the run that a summary restarts, or its own."""
    import resfo

    try:
        restarts = (entry.read_array() for entry in resfo.lazy_read(summary) if entry.read_keyword() == "RESTART ")
        words: Any = next(restarts, ())
        name = "".join(map(os.fsdecode, words))
    except (resfo.ResfoParsingError, ValueError, TypeError):
        raise _unchecked(f"{summary.name} is damaged") from None
    return name.replace("\0", "").strip() or summary.stem


def _unchecked(reason: str) -> Failure:
    message = f"A team server must know which files ResInsight would read, and cannot tell here: {reason}."
    return Failure(Code.INVALID_INPUT, f"{message} Correct that, and upload the file again.")
