"""The paths that a caller may not name on Windows. They are judged as text, because a mere look at one can do harm."""

import re
from pathlib import PurePath, PureWindowsPath

from .errors import Code, Failure

_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[1-9¹²³]) *(\..*)?", re.IGNORECASE | re.DOTALL)
_FORBIDDEN_CHARACTER = re.compile(r'[\x00-\x1f<>:"|?*]')


def is_reserved(name: str) -> bool:
    """Whether a name stands for a device in every folder, as `aux.inp` does."""
    return bool(_DEVICE.fullmatch(name))


def is_network_path(path: PurePath) -> bool:
    """Whether a path names a share or a device, rather than a drive."""
    return path.drive.startswith("\\\\")


def is_on_another_share(path: PurePath, folder: PurePath) -> bool:
    return is_network_path(path) and path.drive.lower() != folder.drive.lower()


def check(path: PurePath, folder: PurePath) -> None:
    """Refuse a path that leads to no ordinary file. `folder` is the one in which the user has chosen to work."""
    if not isinstance(path, PureWindowsPath):
        return
    if is_on_another_share(path, folder):
        raise Failure(
            Code.FORBIDDEN,
            f"{path!s:.300} is a network or device path, and opening one can send your Windows credentials to its "
            "server. Map the share to a drive letter and use that, or work in a folder on the share.",
        )
    for name in path.parts[1 if path.anchor else 0 :]:
        if is_reserved(name) or _FORBIDDEN_CHARACTER.search(name):
            raise Failure(
                Code.INVALID_ARGUMENT,
                f'{name!r:.200} cannot name a file on Windows, which reserves < > : " | ? * and names such as CON, '
                "AUX and NUL. Choose another name.",
            )
