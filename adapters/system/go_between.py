"""The script through which `detach` starts a command. It takes an order in JSON, and answers with the command's pid.

    go_between.py         uses standard input and output, and does nothing if there is no order
    go_between.py FOLDER  takes the file `ticket`, and uses `order` and `answer`: Task Scheduler gives it no streams

It runs with the standard library alone.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def _start(order: str) -> str:
    options = json.loads(order)
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NO_WINDOW
    else:
        options["start_new_session"] = True
    with Path(options.pop("log")).open("ab") as log:
        try:
            return str(subprocess.Popen(**options, stdin=subprocess.DEVNULL, stdout=log, stderr=log).pid)
        except OSError as error:
            log.write(f"{error}\n".encode(errors="replace"))
            return ""


def _serve_folder(folder: Path) -> None:
    # Windows opens a file that is to vanish at its closing only for those who ask for the same.
    with os.fdopen(os.open(folder / "order", os.O_RDONLY | getattr(os, "O_TEMPORARY", 0))) as file:
        order = file.read()
    (folder / "ticket").rename(folder / "taken")  # This fails if the order has been withdrawn.
    draft = folder / "draft"
    draft.write_text(_start(order))
    draft.rename(folder / "answer")


if __name__ == "__main__":
    if sys.argv[1:]:
        _serve_folder(Path(sys.argv[1]))
    elif given := sys.stdin.read():
        sys.stdout.write(_start(given))
