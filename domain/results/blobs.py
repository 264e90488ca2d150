"""Where a job's bytes live in a store. They are kept apart from its row, in pieces that are read alone."""

from ..stored_files import is_large

PIECE_BYTES = 64 * 1024
PIECES_PER_TRANSACTION = 64  # Keeps SQLite's one writer free for heartbeats.
LOG = "log"
LOG_TAIL = "log-tail"
ROOT = "root"  # A result's entry point, which refers into DATA.
DATA = "data"
# A partial result has these in the place of ROOT and DATA, since a whole result may have been staged before it.
PARTIAL_ROOT = "partial-root"
PARTIAL_DATA = "partial-data"
PARTIAL_PICTURES = "partial-pictures/"
INTERIM = "interim"  # What a running job has published. It lies with the log, which also outlives a lost worker.
FILES = "files/"
PICTURES = "pictures/"
ROWS = "rows"  # Of a sweep's members, in the order in which they ended.


def files_of(project: str) -> str:
    """The owner of a project's small files: inputs, saved data and evidence's pictures."""
    return f"files/{project}"


def result_of(job_id: str) -> str:
    return f"result/{job_id}"


def log_of(job_id: str) -> str:
    return f"log/{job_id}"


def rows_of(sweep_id: str) -> str:
    return f"rows/{sweep_id}"


def is_in_partial(blob: str) -> bool:
    return blob in (PARTIAL_ROOT, PARTIAL_DATA) or blob.startswith((FILES, PARTIAL_PICTURES))


def in_partial(blob: str) -> str:
    """The name under which a partial result has a blob."""
    if blob.startswith(PICTURES):
        return PARTIAL_PICTURES + blob.removeprefix(PICTURES)
    return {ROOT: PARTIAL_ROOT, DATA: PARTIAL_DATA}.get(blob, blob)


def is_large_file(blob: str, size: int) -> bool:
    """Whether a blob of a result is stored by its hash, outside the database. The packed values never are."""
    return blob.startswith(FILES) and is_large(size)
