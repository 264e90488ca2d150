"""Draws pictures in a process of its own, which a server starts ahead of need.

Importing matplotlib takes longer than drawing with it, and much longer on a machine where it has yet to list the
fonts. Here that happens on another core while the server starts. The process ends when its input closes.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from ...domain.errors import Unavailable
from ..system.children import start_python

if TYPE_CHECKING:
    from ...domain.pictures import Picture

_DRAWING_S_MAX = 120  # A process that hangs must not hold up all later pictures.


class DrawingError(Exception):
    """The error of a picture whose description cannot be drawn."""


class DrawingProcess:
    """The server's side of the process. It draws one picture at a time, and replaces a process that has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = _start()

    def draw(self, picture: "Picture") -> bytes:
        with self._lock:
            if self._process.poll() is not None:
                self.close()
                self._process = _start()
            assert self._process.stdin
            assert self._process.stdout
            deadline = threading.Timer(_DRAWING_S_MAX, self._process.kill)
            deadline.daemon = True
            deadline.start()
            try:
                pickle.dump(picture, self._process.stdin)
                self._process.stdin.flush()
                answer: bytes | str = pickle.load(self._process.stdout)  # The PNG, or what went wrong.
            except (EOFError, OSError, pickle.UnpicklingError):
                self.close()
                raise Unavailable("The process that draws pictures has ended. Ask for the picture again.") from None
            finally:
                deadline.cancel()
        if isinstance(answer, str):
            raise DrawingError(answer)
        return answer

    def close(self) -> None:
        with suppress(OSError), self._process:  # Leaving the block closes its pipes, and waits for it.
            self._process.kill()


def _start() -> "subprocess.Popen[bytes]":
    return start_python(
        ["-P", "-m", f"{__package__}.drawing_process"],
        {"OPENBLAS_NUM_THREADS": "1", **os.environ},  # NumPy's thread pool is slow to start, and of no use here.
        own_session=sys.platform == "win32",  # Otherwise it opens a window if the server has none.
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints must not be taken for an answer.
    gc.set_threshold(50_000)  # By default much of the start goes on collecting among the imports.
    from .drawing import draw

    with suppress(EOFError, OSError):
        while True:
            picture = pickle.load(sys.stdin.buffer)
            try:
                answer = draw(picture)
            except Exception as error:  # A calculation can describe anything.
                answer = str(error)
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
