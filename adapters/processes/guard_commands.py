"""The commands that a guard takes, and the two channels by which they reach it."""

import os
import signal
from abc import ABC, abstractmethod
from pathlib import Path

import attrs

from ..system import pipes, signals
from . import job_folder

_CAUGHT_SIGNALS = (*signals.CHILD_ENDED, *signals.ENDING)
_STDIN = 0

# Before it takes a command, a guard writes one of these lines for each import, and the other when all are done.
IMPORTING = b"importing\n"
READY = b"ready\n"


@attrs.frozen
class Run:
    """The command to run the job that is prepared in a folder."""

    folder: Path
    limit_s: float
    lease_s: float


@attrs.frozen
class Renew:
    """The command to let the job run for this long from now."""

    lease_s: float


@attrs.frozen
class Stop:
    """The command to stop the job."""


Command = Run | Renew | Stop


def encode(command: Command) -> bytes:
    """A command as it goes through the pipe: words, ended by a null byte, which no path can contain."""
    match command:
        case Run():
            words = f"run {command.limit_s} {command.lease_s} {command.folder}"
        case Renew():
            words = f"renew {command.lease_s}"
        case Stop():
            words = "stop"
    return os.fsencode(words) + b"\0"


def _decode(message: bytes) -> Command:
    match os.fsdecode(message).split(" ", 3):
        case ["run", limit_s, lease_s, folder]:
            return Run(Path(folder), float(limit_s), float(lease_s))
        case ["renew", lease_s]:
            return Renew(float(lease_s))
        case _:
            return Stop()


class Commands(ABC):
    """A guard's source of commands. Making one catches the process's signals, so that each of them ends a wait."""

    def __init__(self) -> None:
        self.closed = False  # No command will follow: the worker is gone, or the guard has been told to end.
        self._signals, signal_writer = os.pipe()
        pipes.never_block(signal_writer)
        signal.set_wakeup_fd(signal_writer, warn_on_full_buffer=False)
        for number in _CAUGHT_SIGNALS:
            signal.signal(number, lambda *_: None)
        self._descriptors = (self._signals, signal_writer)

    @abstractmethod
    def wait(self, timeout_s: float | None, *streams: int) -> Command | None:
        """The next command. Returns None at the timeout, at a signal, or when one of `streams` can be read."""

    def leave_to_parent(self) -> None:
        """In a forked child, give the signals their default effects again."""
        signal.set_wakeup_fd(-1)
        for number in _CAUGHT_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        for descriptor in self._descriptors:
            os.close(descriptor)

    def _select(self, timeout_s: float | None, *streams: int) -> list[int]:
        readable = pipes.readable([self._signals, *streams], timeout_s)
        if self._signals in readable:
            received = os.read(self._signals, 256)  # One byte for each signal, which is its number.
            if any(number in signals.ENDING for number in received):
                self.closed = True
        return readable


class PipeCommands(Commands):
    """Commands from the worker, on standard input. The pipe closes when the worker dies."""

    def __init__(self) -> None:
        super().__init__()
        self._pipes = [_STDIN]  # Empty once it has closed, because it would then be readable for ever.
        self._buffer = b""

    def wait(self, timeout_s: float | None, *streams: int) -> Command | None:
        if b"\0" not in self._buffer and _STDIN in self._select(timeout_s, *self._pipes, *streams):
            data = os.read(_STDIN, 4096)
            self._buffer += data
            if not data:
                self.closed = True
                self._pipes.clear()
        if b"\0" not in self._buffer:
            return None
        message, self._buffer = self._buffer.split(b"\0", 1)
        return _decode(message)


class FolderCommands(Commands):
    """Commands for a guard on a cluster's node, which the worker leaves as files in the job's folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def wait(self, timeout_s: float | None, *streams: int) -> Command | None:
        self._select(timeout_s, *streams)
        try:
            # An NFS client remembers for up to a minute that a file is missing, unless the folder is opened.
            names = {file.name for file in self._folder.iterdir()}
            if job_folder.BEGUN not in names or job_folder.RECALL in names:
                self.closed = True
            if job_folder.STOP in names:
                return Stop()
        except FileNotFoundError:
            self.closed = True  # The folder is gone, so the job is over.
        except OSError:
            pass  # A passing fault of the file server is no command.
        return None
