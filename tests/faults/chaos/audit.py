"""Compares what the clients were told, and what the store holds at the end, with the outside record."""

from collections import Counter, defaultdict

from forebay.domain.jobs.job import OPEN


def audit(stories, jobs, results, record, folders):
    """The breaches of each promise. `jobs` are all that the store holds, and `results` their names by job id."""
    found = {promise: [] for promise in ("lost", "started twice", "orphans", "stuck", "wrong")}
    starts, ends = record.entries("start"), record.entries("end")
    stored = defaultdict(list)
    for job in jobs:
        stored[job.operation_id].append(job)
    for story in stories:
        own = stored[story.name]
        if story.job_ids - {job.id for job in own}:
            found["lost"].append(story.name)
        if len(starts[story.name]) > 1 or len(own) > 1 or len(story.job_ids) > 1:
            found["started twice"].append(story.name)
        found["orphans"] += [f"{story.name} was {story.status} while {one.pid} ran" for one in story.survivors]
        if any(job.status in OPEN for job in own) or not (story.status or story.surprise):
            found["stuck"].append(story.name)
        faults = [story.surprise, *(_untruth(story, job, results.get(job.id), ends[story.name]) for job in own)]
        found["wrong"] += [f"{story.name}: {fault}" for fault in faults if fault]
        if starts[story.name] and own and own[0].started_at is None:
            found["wrong"].append(f"{story.name}: it ran, and is said never to have started")
    found["orphans"] += [f"process {one.pid}" for one in record.living("start", "daemon", "guard")]
    found["orphans"] += [f"folder {folder.name}" for folder in folders]
    return found


def _untruth(story, job, result, ends):
    if story.status not in (None, job.status):
        return f"it was {story.status}, and is now {job.status}"
    if job.status == "succeeded" and (result != story.name or not ends):
        return f"it succeeded with the result {result!r}, having ended {len(ends)} times"
    # No calculation here fails or reaches a limit, so only a fault or its own client can end one early.
    if job.status not in (*OPEN, "succeeded", "interrupted", "cancelled" if story.cancel else None):
        return f"it is {job.status}: {job.error}"
    return None


def tally(values):
    return ", ".join(f"{count} {value}" for value, count in Counter(values).most_common())
