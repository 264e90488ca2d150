"""The calls of Windows that the other modules here need. Only Windows can import this one."""

# pyright: reportMissingModuleSource=false

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
import winreg
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Any

import pywintypes
import win32api
import win32con
import win32file
import win32job
import win32pipe
import winerror

_ENDED_STATUS = 1
_READ_ATTRIBUTES = 0x80


@contextmanager
def _as_os_error() -> Generator[None]:
    try:
        yield
    except pywintypes.error as error:
        raise OSError(None, error.strerror, None, error.winerror) from error


@contextmanager
def _opened(pid: int, access: int) -> Generator[Any]:
    with _as_os_error():
        process = win32api.OpenProcess(access, False, pid)
        try:
            yield process
        finally:
            win32api.CloseHandle(process)


class JobObject:
    """A process with all that it starts. None can leave, and Windows ends them all if this object's owner dies."""

    def __init__(self, leader: int) -> None:
        with _opened(leader, win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE) as process:
            self._handle: Any = win32job.CreateJobObject(None, _job_name(leader))
            kind = win32job.JobObjectExtendedLimitInformation
            limits: Any = win32job.QueryInformationJobObject(self._handle, kind)
            # Without the second flag, a program that crashes would wait for somebody to close a dialog.
            limits["BasicLimitInformation"]["LimitFlags"] = (
                win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | win32job.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
            )
            win32job.SetInformationJobObject(self._handle, kind, limits)
            win32job.AssignProcessToJobObject(self._handle, process)

    def pids(self) -> list[int]:
        return _pids(self._handle)

    def kill(self) -> None:
        """Begin to end every process. They are not gone at once."""
        with _as_os_error():
            win32job.TerminateJobObject(self._handle, _ENDED_STATUS)

    def close(self) -> None:
        self._handle.Close()


def pids_led_by(leader: int) -> list[int]:
    """The processes in the `JobObject` that was made for a process, if there is one."""
    with suppress(OSError), _as_os_error():
        handle: Any = win32job.OpenJobObject(win32job.JOB_OBJECT_QUERY, False, _job_name(leader))
        try:
            return _pids(handle)
        finally:
            handle.Close()
    return []


def is_in_a_job(pid: int) -> bool:
    anyone: Any = None
    with _opened(pid, win32con.PROCESS_QUERY_INFORMATION) as process:
        return bool(win32job.IsProcessInJob(process, anyone))


def _job_name(leader: int) -> str:
    return f"forebay-job-{leader}"


def _pids(job: Any) -> list[int]:
    with _as_os_error():
        pids: Any = win32job.QueryInformationJobObject(job, win32job.JobObjectBasicProcessIdList)
    return list(pids)


def can_be_read(pipe: int) -> bool:
    """Whether a read would return at once, with data or at the end."""
    try:
        _, waiting_bytes, _ = win32pipe.PeekNamedPipe(msvcrt.get_osfhandle(pipe), 0)
    except pywintypes.error:  # Its other end is closed.
        return True
    return waiting_bytes > 0


def never_block(pipe: int) -> None:
    unchanged: Any = None
    with _as_os_error():
        win32pipe.SetNamedPipeHandleState(msvcrt.get_osfhandle(pipe), win32pipe.PIPE_NOWAIT, unchanged, unchanged)


def lock(file: int, *, shared: bool, wait: bool) -> bool:
    """Lock a file's first byte. Returns False if another holds it."""
    flags = (0 if shared else win32con.LOCKFILE_EXCLUSIVE_LOCK) | (0 if wait else win32con.LOCKFILE_FAIL_IMMEDIATELY)
    try:
        with _as_os_error():
            win32file.LockFileEx(msvcrt.get_osfhandle(file), flags, 1, 0, pywintypes.OVERLAPPED())
    except OSError as error:
        if error.winerror != winerror.ERROR_LOCK_VIOLATION:
            raise
        return False
    return True


def unlock(file: int) -> None:
    with suppress(pywintypes.error):  # It may not be locked.
        win32file.UnlockFileEx(msvcrt.get_osfhandle(file), 1, 0, pywintypes.OVERLAPPED())


def awake_s() -> float:
    """The time since the boot, without sleep."""
    ticks = ctypes.c_uint64()
    ctypes.windll.kernel32.QueryUnbiasedInterruptTime(ctypes.byref(ticks))
    return ticks.value / 10**7


def boot_name() -> str:
    """Windows builds this part of its registry anew at each boot, and setting the clock does not change its date."""
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION") as key:
        _, _, written_at = winreg.QueryInfoKey(key)
    return str(written_at)


def changed_at(path: str) -> float:
    """When a file's content or name last changed."""
    shared = win32con.FILE_SHARE_READ | win32con.FILE_SHARE_WRITE | win32con.FILE_SHARE_DELETE
    with _as_os_error():
        file: Any = win32file.CreateFile(path, _READ_ATTRIBUTES, shared, None, win32con.OPEN_EXISTING, 0, None)
        try:
            times: Any = win32file.GetFileInformationByHandleEx(file, win32file.FileBasicInfo)
        finally:
            file.Close()
    return times["ChangeTime"].timestamp()


def system_folder() -> str:
    return win32api.GetSystemDirectory()
