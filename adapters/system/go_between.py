"""The script through which `detach` starts a command. It takes an order in JSON, and answers with the command's pid.

    go_between.py         uses standard input and output, and does nothing if there is no order
    go_between.py FOLDER  uses the files `order` and `answer`, because Task Scheduler gives it no streams

It runs with the standard library alone.
"""

import json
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
    taken = (folder / "order").rename(folder / "taken")  # This fails if the order has been withdrawn.
    draft = folder / "draft"
    draft.write_text(_start(taken.read_text()))
    draft.rename(folder / "answer")


if __name__ == "__main__":
    if sys.argv[1:]:
        _serve_folder(Path(sys.argv[1]))
    elif given := sys.stdin.read():
        sys.stdout.write(_start(given))
