"""Launching and attaching: both end in the same verification."""

import contextlib
import math
import os
import tempfile
import time
from pathlib import Path

import attrs
import grpc

from ...domain.errors import Code, Effect, Failure
from ...domain.sessions.connection import CallFault, Endpoint, unanswered
from ...domain.sessions.records import ProcessId
from ..system.children import as_typed, find_program
from . import discovery, grpc_channel, releases
from .application import POLL_S, ResInsight

_FINITE_AND_POSITIVE = [attrs.validators.gt(0.0), attrs.validators.lt(math.inf)]


@attrs.frozen
class Launcher:
    """The `Applications` port: starts ResInsight or attaches to it, and verifies its process and version."""

    executable: str
    logs: Path
    launch_timeout_s: float = attrs.field(default=120.0, validator=_FINITE_AND_POSITIVE)
    call_timeout_s: float = attrs.field(default=30.0, validator=_FINITE_AND_POSITIVE)

    def attach(self, port: int) -> ResInsight:
        process = discovery.listener(port)
        if process is None:
            raise Failure(
                Code.LOST_CONNECTION,
                f"Nothing listens on port {port} of this machine. Check the port, or launch an application.",
            )
        return self._verify(port, process, None, self.call_timeout_s)

    def launch(self) -> ResInsight:
        program = find_program(self.executable)
        if program is None:
            raise Failure(
                Code.LAUNCH_FAILED,
                f"There is no program {self.executable}. Set FOREBAY_RESINSIGHT_EXECUTABLE to ResInsight's path, "
                "or start it yourself and attach.",
            )
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=self.logs)).absolute()
            # The port file must not exist yet: ResInsight renames onto it, and never overwrites.
            port_file = folder / "port"
            log = folder / "ResInsight.log"
            command = [str(Path(program).absolute()), "--server", "0", "--portnumberfile", str(port_file)]
            logs = _Logs.begin(log, command)
            pid = discovery.start(command, log)
        except OSError as error:
            raise Failure(Code.LAUNCH_FAILED, f"Cannot start {program}: {error}.") from None
        if pid is None:
            raise Failure(Code.LAUNCH_FAILED, f"Cannot start {program}. {logs.ending()}")
        try:
            return self._await_start(pid, port_file, log)
        except Failure as failure:
            running = bool(discovery.family(pid))
            fate = "may still be running; end it yourself" if running else "has exited"
            raise Failure(
                Code.VERSION_MISMATCH if failure.code is Code.VERSION_MISMATCH else Code.LAUNCH_FAILED,
                f"{failure.message} Process {pid} {fate}. {logs.ending()}",
                Effect.UNKNOWN if running else Effect.NOT_APPLIED,
            ) from None

    def _await_start(self, pid: int, port_file: Path, log: Path) -> ResInsight:
        """Wait until a newly started ResInsight reports its port and answers there."""
        deadline = time.monotonic() + self.launch_timeout_s
        missing = "It reported no port: its preferences may have the script server switched off."
        while (left_s := deadline - time.monotonic()) > 0:
            if not discovery.identify(pid) and not discovery.family(pid):
                raise Failure(Code.LAUNCH_FAILED, "ResInsight ended while starting.")
            # The port is reported before calls are served, and even when it could not be bound.
            if port := _reported_port(port_file):
                missing = f"It reported port {port}, but does not answer there."
                if process := discovery.listener(port):
                    if process.pid not in discovery.family(pid):
                        raise Failure(Code.LAUNCH_FAILED, f"ResInsight reported port {port}, which is another's.")
                    try:
                        return self._verify(port, process, log, left_s)
                    except Failure as failure:
                        if failure.code not in (Code.BUSY, Code.LOST_CONNECTION):
                            raise
            time.sleep(POLL_S)
        raise Failure(Code.LAUNCH_FAILED, f"ResInsight was not ready in {self.launch_timeout_s:g} s. {missing}")

    def _verify(self, port: int, process: ProcessId, log: Path | None, timeout_s: float) -> ResInsight:
        with contextlib.ExitStack() as undo:
            unreserve = discovery.reserve(process)
            undo.callback(unreserve)
            channel = grpc_channel.open_channel(port, self.call_timeout_s, lambda: discovery.is_alive(process))
            undo.callback(channel.close)
            version = _version(channel, port, timeout_s)
            if discovery.listener(port) != process:
                raise Failure(Code.LOST_CONNECTION, f"Port {port} changed hands while connecting. Try again.")
            undo.pop_all()
        return ResInsight(Endpoint(port, process, version, log), channel, self.call_timeout_s, unreserve)


def _version(channel: grpc.Channel, port: int, timeout_s: float) -> str:
    try:
        found = grpc_channel.app_grpc.AppStub(channel).GetVersion(grpc_channel.EMPTY, timeout=timeout_s)
    except (grpc.RpcError, ConnectionError) as error:
        if grpc_channel.status(error) is grpc.StatusCode.DEADLINE_EXCEEDED:
            raise unanswered(CallFault.TIMEOUT, "", mutating=False) from None
        raise Failure(Code.LOST_CONNECTION, f"ResInsight does not answer on port {port}. Check the port.") from None
    version = f"{found.major_version}.{found.minor_version:02}.{found.patch_version}"
    release = (found.major_version, found.minor_version)
    releases.check_match(release, grpc_channel.CLIENT_VERSION, f"ResInsight on port {port} is version {version}")
    return version


def _reported_port(port_file: Path) -> int | None:
    """The port that ResInsight has written to its port file, if it has yet."""
    try:
        return int(port_file.read_text())
    except (OSError, ValueError):
        return None


@attrs.frozen
class _Logs:
    """Where a launch leaves traces. With its windows, ResInsight prints next to nothing, and keeps a log of its own."""

    output: Path
    output_start: int
    own: Path
    own_start: int

    @classmethod
    def begin(cls, output: Path, command: list[str]) -> "_Logs":
        own = Path.home() / ".resinsight" / "logs" / "resinsight.log"
        note = f"Started: {as_typed(command)}\nResInsight's own log, which all its instances share, is {own}\n"
        start = output.write_bytes(os.fsencode(note))
        return cls(output, start, own, own.stat().st_size if own.is_file() else 0)

    def ending(self) -> str:
        """Sentences that quote what each log has gained since the launch."""
        tails = {self.output: _tail(self.output, self.output_start), self.own: _tail(self.own, self.own_start)}
        quoted = [f"Its log is {log} and ends: {tail}" for log, tail in tails.items() if tail]
        return "\n".join(quoted) or f"It has printed nothing, and added nothing to {self.own}."


def _tail(log: Path, start: int) -> str:
    try:
        with log.open("rb") as file:
            size = log.stat().st_size
            file.seek(max(start if start <= size else 0, size - 400))  # A log that has shrunk was begun anew.
            return file.read().decode(errors="replace").strip()
    except OSError:
        return ""
