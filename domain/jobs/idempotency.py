"""Decides when two submissions are the same one."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import count
from typing import Any

import attrs

from ..arguments import parse, plain
from ..clock import Uptime
from ..errors import Code, Failure
from ..sweeps.state import OWN_FILES
from .job import Job, Request

_OPERATION_ID_LENGTH_MAX = 200
RETRY_WINDOW = timedelta(minutes=15)  # Hosts give up on a call within five minutes.
# The ids of Anthropic and OpenAI end in twenty or more random letters and digits.
_RANDOM_ID = re.compile(r"(?:toolu|call)_(?:[a-z]+_)?(?!\d+$)[0-9A-Za-z]{20,}")


@attrs.frozen
class CallId:
    """A model's id for a call. Some providers count from `call_0` in every conversation, or in every turn.

    So the id alone proves nothing: a call is a retry only if it also has the same arguments and conversation.
    """

    text: str
    conversation: str = ""  # Empty if the host does not tell.
    lapses: bool = True  # After a while it stands for a new call, even with the same arguments.

    @classmethod
    def of_model(cls, text: str, conversation: str) -> "CallId":
        """An id that a host has passed on as it is. A random one belongs to one call for good, wherever it comes."""
        return cls(text, lapses=False) if _RANDOM_ID.fullmatch(text) else cls(text, conversation)

    def keys(self, question: Any) -> Iterator[str]:
        """The operation ids under which this question is stored, one for each time that it is asked anew."""
        if not (self.conversation or self.lapses):
            yield self.text
        for number in count():
            yield f"{self.text[:100]}#{digest([self.text, self.conversation, question, number])[:16]}"

    def may_retry(self, job: Job, now: datetime, uptime: Uptime) -> bool:
        """Whether the host may still be waiting for the job's receipt. Its wait stands still while it sleeps."""
        if not self.lapses or job.finished_at is None or now - job.finished_at <= RETRY_WINDOW:
            return True
        created = job.created_uptime
        if created is None or created.boot != uptime.boot:
            return False
        return timedelta(seconds=uptime.awake_s - created.awake_s) <= RETRY_WINDOW


Operation = str | CallId | None  # Text is an id that its sender uses for one request only.


def operation_id(request_id: str | None, call_id: Operation = None) -> Operation:
    """The id by which a retry is recognised: the model's `request_id`, or else the host's id for the call."""
    chosen = request_id or call_id
    text = chosen.text if isinstance(chosen, CallId) else chosen
    if text and (len(text) > _OPERATION_ID_LENGTH_MAX or not text.isprintable()):
        message = f"A request_id or call id has at most {_OPERATION_ID_LENGTH_MAX} characters, all printable."
        raise Failure(Code.INVALID_ARGUMENT, message)
    return chosen


def digest(value: Any) -> str:
    """A hash of a JSON value that ignores key order, and takes 1.0 for 1. Digests are stored."""
    return hashlib.sha256(json.dumps(_canonical(value), sort_keys=True).encode()).hexdigest()


def fingerprint(request: Request) -> str:
    """A digest of all that a request computes on. Two requests with one fingerprint are the same request."""
    contents = {file.path: file.sha256 for file in request.inputs}
    if request.sweep_digest:  # Its own files are made from its arguments, but differ with their spelling.
        contents = {path: sha256 for path, sha256 in contents.items() if not path.startswith(OWN_FILES)}
    arguments = request.sweep_digest or request.arguments
    return digest([request.tool, arguments, contents, request.investigation_id, request.write_digest])


def first_try(
    operation: Operation,
    request: Request,
    arguments_class: type | None,
    job_with: Callable[[str], Job | None],
    now: datetime,
    uptime: Uptime,
) -> Job | str | None:
    """The job that the operation already has, or else the operation id that a new job gets.

    A `CallId` passes over the jobs of other calls. The caller must check a job that is found: see `check_repeat`.
    """
    if not isinstance(operation, CallId):
        return operation and (job_with(operation) or operation)

    def is_first(job: Job) -> bool:
        if not (operation.may_retry(job, now, uptime) and same_but_for_files(job.request, request, arguments_class)):
            return False
        # Where nothing but a counted id ties two calls together, other files make another call.
        # A request whose files cannot be read has no inputs to compare.
        if operation.lapses and not operation.conversation and request.inputs:
            return _repeats(job.request, request, arguments_class)
        return True

    # Version 0.1.0 stored every job under the bare id.
    if operation.lapses and (job := job_with(operation.text)) and is_first(job):
        return job
    for key in operation.keys([request.tool, request.sweep_digest or request.arguments, request.investigation_id]):
        job = job_with(key)
        if job is None or is_first(job):
            return job or key
    raise AssertionError("the keys never run out")


def same_but_for_files(first: Request, second: Request, arguments_class: type | None) -> bool:
    return _repeats(attrs.evolve(first, inputs=()), attrs.evolve(second, inputs=()), arguments_class)


def _repeats(first: Request, second: Request, arguments_class: type | None) -> bool:
    """Whether the second request is the first again, even if the tool has gained optional arguments in between."""
    if arguments_class and fingerprint(first) != fingerprint(second):
        with suppress(Failure):
            first = attrs.evolve(first, arguments=plain(parse(arguments_class, first.arguments)))
    return fingerprint(first) == fingerprint(second)


def may_be_reused(operation: Operation) -> bool:
    """Whether a new call can have this id, and the same arguments, as an earlier one."""
    return isinstance(operation, CallId) and operation.lapses


def check_repeat(first: Job, operation: Operation, request: Request, arguments_class: type | None) -> None:
    """Refuse a request that reuses an operation id, unless it is the very request that first used it."""
    if _repeats(first.request, request, arguments_class):
        if first.request.declaration == request.declaration or not may_be_reused(operation):
            return
        difference = "ran under another declaration of its tool"
    elif first.request.tool != request.tool:
        difference = f"was for {first.request.tool}"
    elif same_but_for_files(first.request, request, arguments_class):
        difference = "read an input file that has been edited since"
    else:
        difference = "had other arguments"
    raise Failure(
        Code.IDEMPOTENCY_CONFLICT,
        f"The operation id {first.operation_id!r} belongs to job {first.id}, which {difference}. "
        "Read that job, or submit this one with a new request_id.",
    )


def _canonical(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
