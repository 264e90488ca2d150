"""Lines of text for every process that listens in a folder. A line may be lost.

Each listener has a named pipe there. Sockets would do too, but their paths are limited to about 100 bytes. Windows has
no such pipes, so there a file's name tells the listener's port on loopback.
"""

import errno
import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path


def send(folder: Path, lines: Sequence[str]) -> None:
    with suppress(OSError):
        for listener in os.scandir(folder):
            if listener.name.endswith(_ENDING):
                _send(Path(listener.path), lines)


def listen(folder: Path, hear: Callable[[str], None]) -> Callable[[], None]:
    """Call `hear` on a thread of its own for each line, until the returned function is called."""
    folder.mkdir(exist_ok=True)
    relay, stop = _open(folder, hear)
    threading.Thread(target=relay, name="notifications", daemon=True).start()
    return stop


_Listener = tuple[Callable[[], None], Callable[[], None]]  # What relays the lines, and what ends that.

if sys.platform == "win32":
    _ENDING = ".port"
    _LOOPBACK = "127.0.0.1"

    def _send(file: Path, lines: Sequence[str]) -> None:
        try:
            file.unlink(missing_ok=True)  # This succeeds only if its listener, which keeps it open, has died.
        except PermissionError:
            _post(file, lines)

    def _post(file: Path, lines: Sequence[str]) -> None:
        port, password = file.stem.split("-")
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as sender:
            for line in lines:
                sender.sendto(f"{password}{line}".encode(), (_LOOPBACK, int(port)))

    def _open(folder: Path, hear: Callable[[str], None]) -> _Listener:
        receiver = socket.socket(type=socket.SOCK_DGRAM)
        receiver.bind((_LOOPBACK, 0))
        password = secrets.token_hex(8)  # Every user of the machine can reach the port, but not the folder.
        file = folder / f"{receiver.getsockname()[1]}-{password}{_ENDING}"
        held = file.open("wb")

        def relay() -> None:
            with receiver:
                while not held.closed:
                    text = receiver.recv(2**16).decode(errors="replace")
                    if text.startswith(password) and text != password:
                        hear(text.removeprefix(password))

        def stop() -> None:
            held.close()
            _post(file, [""])
            with suppress(OSError):
                file.unlink()

        return relay, stop

else:
    _ENDING = ".fifo"

    def _send(pipe: Path, lines: Sequence[str]) -> None:
        try:
            with os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as stream:
                for line in lines:
                    stream.write(f"{line}\n".encode())
        except OSError as error:
            if error.errno == errno.ENXIO:  # Its listener has died.
                pipe.unlink(missing_ok=True)

    def _open(folder: Path, hear: Callable[[str], None]) -> _Listener:
        # The pipe gets its ending only once it has a reader, or a sender would remove it as a dead listener's.
        unpublished = folder / secrets.token_hex(8)
        os.mkfifo(unpublished, 0o600)
        descriptor = os.open(unpublished, os.O_RDWR)  # A reader that is also a writer never meets the end of the file.
        pipe = unpublished.rename(unpublished.with_suffix(_ENDING))

        def relay() -> None:
            with os.fdopen(descriptor, encoding="ascii") as lines:
                while line := lines.readline().strip():
                    hear(line)

        def stop() -> None:
            pipe.unlink(missing_ok=True)
            os.write(descriptor, b"\n")  # An empty line ends the relay.

        return relay, stop
