"""Work for `spread`, which shows who has done it."""

import os
import time
from pathlib import Path

import attrs
import psutil

from support.waiting import until


@attrs.frozen
class Squares:
    """The process that made this waits, in its first task, until `helpers` others have each begun one."""

    marks: Path
    helpers: int = 1
    in_helper: str = "answer"  # Or "hang", "die" or "raise".
    maker: int = attrs.Factory(os.getpid)

    def __call__(self, number):
        print("working on", number)
        if os.getpid() != self.maker:
            (self.marks / f"pid-{os.getpid()}").write_text(str(psutil.Process().nice()))
        until(lambda: len(list(self.marks.glob("pid-*"))) >= self.helpers, 240)
        if os.getpid() == self.maker:
            if self.in_helper == "answer":
                time.sleep(0.01)  # This leaves tasks for the others.
        elif self.in_helper == "hang":
            time.sleep(600)
        elif self.in_helper == "die":
            os._exit(1)
        elif self.in_helper == "raise":
            raise ValueError("only in a helper")
        return number * number, os.getpid()
