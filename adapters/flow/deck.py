"""Walks a deck and the files that it names: at submission to keep them, and in the job to lay them out.

Flow takes a keyword only from the start of a line. In the laid-out deck, every line that starts with the name
of a file-reading keyword has either had its path replaced by ours, or has had that word put in quotes, which
leaves it good as data and useless as a keyword. So Flow can read no file that this walk has not seen.

The ResInsight adapter also follows INCLUDE, but by that program's grammar, which differs from Flow's.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import attrs

from ...domain.errors import Code, Failure
from .lines import GAP, DeckFault, Lines, has_slash, unquoted
from .models import PHASES, PROGRAM_ONLY_MODELS, RATE_LIMITS, UNIT_SYSTEMS
from .parameters import PLACEHOLDER, Template
from .restart_steps import RestartSteps

# The laid-out deck includes these at the top of their sections. They are written once all of it has been read.
ADDED = {section: f"0/{section}" for section in ("RUNSPEC", "SOLUTION", "SCHEDULE")}

_FOLLOWED = ("INCLUDE", "IMPORT", "GDFILE", "RESTART", "PATHS")
_CODE_ENDS = {"PYINPUT": b"PYEND", "DYNAMICR": b"ENDDYN"}
# These run code, start other simulators, or name files that are not followed.
_UNSAFE = ("PYACTION", *_CODE_ENDS, "SLAVES", "LOAD", "GETDATA", "PETGRID", "GEOCHEM")
_OF_RUNSPEC = (*sorted(PHASES), *PROGRAM_ONLY_MODELS, "NOSIM", "FMTIN", *UNIT_SYSTEMS)  # They decide how it is run.
_OF_RESTARTS = (*ADDED, "SKIPREST", "DATES", "TSTEP", *RATE_LIMITS)
_REPORTS = ("RPTSOL", "RPTSCHED", "RPTRST")
_STEERING = ("SKIP", "SKIP100", "ENDSKIP", "END", "ENDINC", "TITLE", "GRID", *_REPORTS)
_DEPTH_MAX = 50
_ADDED_LINES = 2

_WORDS = "|".join((*_FOLLOWED, *_UNSAFE, *_OF_RUNSPEC, *_OF_RESTARTS, *_STEERING)).encode()
# Flow knows a long word by its first eight letters, and a block of code by its start.
_KEYWORD = re.compile(rb"^[%s]*+(PYACTION|PYINPUT|DYNAMICR|(?:%s)(?=[%s\n]|--|\Z))" % (GAP, _WORDS, GAP), re.I | re.M)
_STAGED_NAME = r"((?:\d+/)?[\w.-]*\w)(?:(,? line ?)(\d+))?"


@attrs.define
class DeckWalk:
    """One pass through a deck and its includes, which finds the files that it names and may lay them out."""

    deck: Path
    fetch: Callable[[Path], Path | None]  # Where to read a file, by its original path, or None if it is missing.
    trusts: Callable[[Path], bool]  # Whether the file that is read there may hold unsafe keywords.
    stage: Path | None = None  # Where to lay the files out.
    template: Template = attrs.Factory(Template)
    continues_a_job: bool = False  # Then the caller writes the RESTART that is added, in the place of the deck's own.

    keywords: set[str] = attrs.field(init=False, factory=set[str])  # Those known here from RUNSPEC.
    seen: set[str] = attrs.field(init=False, factory=set[str])  # Those known here from any section.
    has_read_runspec: bool = attrs.field(init=False, default=False)
    has_own_restart: bool = attrs.field(init=False, default=False)
    own_restart_step: int = attrs.field(init=False, default=0)
    sources: dict[Path, Path] = attrs.field(init=False, factory=dict[Path, Path])  # The model's files, as `fetch` gave.
    _originals: dict[str, Path] = attrs.field(init=False, factory=dict[str, Path])  # By path within the stage.
    _staged: dict[Path, str] = attrs.field(init=False, factory=dict[Path, str])
    _aliases: dict[str, str] = attrs.field(init=False, factory=dict[str, str])
    _added_after: list[tuple[Path, int]] = attrs.field(init=False, factory=list[tuple[Path, int]])  # Files and lines.
    _restart_steps: RestartSteps = attrs.field(init=False, factory=RestartSteps)
    _open: list[Path] = attrs.field(init=False, factory=list[Path])
    _reading: str = attrs.field(init=False, default="")  # TITLE, or a keyword of files or code, while in its data.
    _skipping: bool = attrs.field(init=False, default=False)
    _ended: bool = attrs.field(init=False, default=False)

    @property
    def is_restart(self) -> bool:
        return self.has_own_restart or self.continues_a_job

    @property
    def case(self) -> str:
        return _case_name(self.deck.stem)

    def run(self) -> str:
        """Walk the deck, and return its name within the stage."""
        name = f"{self.case}.DATA"
        self._walk_file(self.deck, name, self._source(self.deck, "The deck"))
        self.template.refuse_unfilled()
        self.template.refuse_unused()
        if self.continues_a_job and not ADDED.keys() <= self.seen:
            raise DeckFault("A deck without RUNSPEC, SOLUTION or SCHEDULE cannot be restarted.")
        if self.stage:
            added = self.stage / ADDED["SCHEDULE"]
            added.parent.mkdir(exist_ok=True)
            added.write_text(self._restart_steps.text() + ("SKIPREST\n" if self.continues_a_job else ""))
        return name

    def with_users_paths(self, line: str) -> str:
        """A line that Flow has printed, with the user's own files and line numbers."""

        def cited(found: re.Match[str]) -> str:
            original = self._originals.get(found[1])
            if original is None or not found[3]:
                return found[0] if original is None else str(original)
            number = int(found[3])
            for path, after in self._added_after:
                if path == original and number > after:
                    number = max(number - _ADDED_LINES, after)
            return f"{original}{found[2]}{number}"

        # The deck itself is given to Flow, and cited, without its folder.
        start = rf"(?:{re.escape(str(self.stage))}/|(?<![\w/.-])(?={self.case}\.DATA))"
        return re.sub(start + _STAGED_NAME, cited, line)

    def _walk_file(self, path: Path, name: str, source: Path) -> None:
        self._originals[name] = path
        self._open.append(Path(os.path.normpath(path)))
        self._reading = ""
        with source.open("rb") as file, self._writer(name) as out:
            for text in self._rewritten(Lines(file, path, _matters, self._fill), source):
                if out:
                    out.write(text)
        self._staged[self._open.pop()] = name

    def _fill(self, line: bytes, lines: Lines) -> bytes:
        if self._skipping or self._ended or self._reading in (*_CODE_ENDS, "ENDINC"):
            return line
        return self.template.fill(
            line,
            f"{lines.path}, line {lines.number}",
            is_required=self._reading != "TITLE",
            names_a_file=self._reading in (*_FOLLOWED, "PYACTION"),
        )

    def _rewritten(self, lines: Lines, source: Path) -> Iterator[bytes]:
        """The text of one file as Flow is to see it."""
        in_report = False  # A report's list of mnemonics may hold RESTART or TEMP.
        for line in lines:
            found = _KEYWORD.match(line)
            word = found[1].upper().decode() if found else ""
            ends_record = (in_report or bool(found)) and has_slash(line)
            is_mnemonic = in_report and word in ("RESTART", *PROGRAM_ONLY_MODELS)
            is_data = self._reading == "TITLE" or ends_record or is_mnemonic  # A title may start with any word.
            if self._reading == "TITLE":
                self._reading = ""
            in_report = in_report and not ends_record
            if word in ("SKIP", "SKIP100", "ENDSKIP"):
                self._skipping = word != "ENDSKIP"
            reads_files = word in _FOLLOWED or word in _UNSAFE
            is_ignored = self._skipping or self._ended or self._reading == "ENDINC"
            if not found or is_data or is_ignored:
                self._restart_steps.note_data(line)
                yield _quoted(found, line) if found and reads_files else line
            elif reads_files:
                self._reading = word
                yield from self._rewritten_keyword(word, line, lines, source)
                self._reading = ""
            else:
                in_report = word in _REPORTS
                yield line + self._addition(word, line, lines)
                self._note(word)

    def _note(self, word: str) -> None:
        self._reading = word if word in ("TITLE", "ENDINC") else ""
        self._ended = word == "END"
        self._restart_steps.note_keyword(word)
        self.seen.add(word)
        self.has_read_runspec |= word == "GRID"
        if not self.has_read_runspec:
            self.keywords.add(word)

    def _addition(self, word: str, line: bytes, lines: Lines) -> bytes:
        """What follows a keyword's line in the laid-out deck."""
        if word not in (ADDED if self.continues_a_job else ("SCHEDULE",)) or word in self.seen:
            return b""
        self._added_after.append((lines.path, lines.number))
        return b"%sINCLUDE\n'%s' /\n" % (b"" if line.endswith(b"\n") else b"\n", ADDED[word].encode())

    def _rewritten_keyword(self, word: str, line: bytes, lines: Lines, source: Path) -> Iterator[bytes]:
        """A keyword that names a file or holds code, with its data. Flow cites lines, so their number is kept."""
        first = lines.number
        where = f"{word} in {lines.path}, line {first}"
        if word in _UNSAFE and not self.trusts(source):
            raise Failure(
                Code.FORBIDDEN,
                f"{where}: this keyword runs code or reaches other files, so it is refused on a team server and "
                "in a file too big to keep a copy of. Remove it, or move it to a small file on a personal server.",
            )
        if word in _CODE_ENDS:
            yield line
            for code in lines:
                yield code
                if _CODE_ENDS[word] in code:
                    return
        elif word == "PATHS":
            while items := lines.record(where):
                self._aliases.setdefault(unquoted(items[0]), unquoted(items[-1]))
            yield b"\n" * (lines.number - first + 1)
        elif word == "RESTART" and self.continues_a_job:
            self.has_own_restart = True
            lines.record(where)
            yield b"\n" * (lines.number - first + 1)
        elif word in _FOLLOWED or word == "PYACTION":
            head = b" ".join([*lines.record(where), b"/\n"]) if word == "PYACTION" else b""
            items = lines.record(where)
            if not items or (word == "INCLUDE" and len(items) > 1):
                raise DeckFault(f"{where}: expected one file name in quotes and then a slash.")
            name = self._take_file(word, unquoted(items[0]), items[1:], where)
            text = b"%s\n%s'%s' %s /\n" % (word.encode(), head, name.encode(), b" ".join(items[1:]))
            yield text + b"\n" * (lines.number - first + 1 - text.count(b"\n"))
        else:
            yield line

    def _take_file(self, word: str, given: str, rest: list[bytes], where: str) -> str:
        """Take in a file, and return its path within the stage."""
        alias = re.search(r"\$([\w-]*)", given, re.ASCII) if word in ("INCLUDE", "IMPORT") else None
        if alias and alias[1] not in self._aliases:
            raise DeckFault(f"{where}: no PATHS keyword before it defines {alias[0]}.")
        expanded = given.replace(alias[0], self._aliases[alias[1]]) if alias else given
        # Also in an included file, a relative path starts at the deck.
        path = self.deck.parent / expanded.replace("\\", "/").replace("\0", "").strip()
        plain = Path(os.path.normpath(path))
        name = f"{len(self._originals)}/{re.sub(r'[^A-Za-z0-9_.]', '_', plain.name)[-80:]}"
        if word == "RESTART":
            return self._take_restart(path, rest, where)
        if word != "INCLUDE":
            self._link(plain, name, self._source(path, f"{where}: the file '{given}'"))
        elif plain in self._open or len(self._open) > _DEPTH_MAX:
            raise DeckFault(f"{where}: '{given}' includes itself, or includes are nested over {_DEPTH_MAX} deep.")
        elif plain in self._staged:
            return self._staged[plain]
        else:
            self._walk_file(plain, name, self._source(path, f"{where}: the file '{given}'"))
        return name

    def _take_restart(self, root: Path, rest: list[bytes], where: str) -> str:
        """Flow writes the name that it is given into the SMSPEC, where readers look for the base run's summary."""
        if self.has_own_restart:
            raise DeckFault(f"{where}: the deck has a RESTART already.")
        self.has_own_restart = True
        name = _case_name(root.name)
        if name in ("", self.case):
            name += "_BASE"
        step = self.own_restart_step = int(rest[0]) if rest and re.fullmatch(rb"\d{1,4}", rest[0]) else 0
        endings = (".UNRST", ".FUNRST", f".X{step:04}", f".F{step:04}")
        sources = {ending: source for ending in endings if (source := self.fetch(Path(f"{root}{ending}")))}
        if not sources:
            raise DeckFault(f"{where}: the restart file {root}.UNRST (or .X{step:04}) does not exist.")
        sources |= {
            ending: source for ending in (".SMSPEC", ".UNSMRY") if (source := self.fetch(Path(f"{root}{ending}")))
        }
        for ending, source in sources.items():
            self._link(Path(f"{root}{ending}"), name + ending, source)
        return name

    def _source(self, path: Path, what: str) -> Path:
        source = self.fetch(path)
        if source is None:
            raise DeckFault(
                f"{what} does not exist: there was no {os.path.normpath(path)} when the job was submitted. "
                "Paths start at the deck's folder."
            )
        self.sources[path] = source
        return source

    def _link(self, path: Path, name: str, source: Path) -> None:
        self._originals[name] = path
        if self.stage:
            (self.stage / name).parent.mkdir(exist_ok=True)
            (self.stage / name).symlink_to(source)

    def _writer(self, name: str) -> "BinaryIO | nullcontext[None]":
        if not self.stage:
            return nullcontext()
        (self.stage / name).parent.mkdir(exist_ok=True)
        return (self.stage / name).open("wb")


def _case_name(stem: str) -> str:
    return re.sub(r"[^A-Z0-9_-]", "_", stem.upper())[:60]


def _matters(block: bytes) -> bool:
    return _KEYWORD.search(block) is not None or PLACEHOLDER.search(block) is not None


def _quoted(keyword: re.Match[bytes], line: bytes) -> bytes:
    return line[: keyword.start(1)] + b"'" + keyword[1] + b"'" + line[keyword.end(1) :]
