-- A job is its JSON body. The other columns repeat what queries need. Times are microseconds since 1970.
CREATE TABLE jobs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    submitter TEXT NOT NULL,
    operation_id TEXT,
    investigation_id TEXT,
    fingerprint TEXT NOT NULL,
    status TEXT NOT NULL,
    due_at INTEGER,
    body TEXT NOT NULL
);
CREATE UNIQUE INDEX jobs_by_operation ON jobs (project, submitter, operation_id) WHERE operation_id IS NOT NULL;
CREATE INDEX jobs_by_status ON jobs (project, status, seq);
CREATE INDEX jobs_by_project ON jobs (project, seq);
CREATE INDEX jobs_by_submitter ON jobs (project, submitter, seq);
CREATE INDEX jobs_by_submitter_and_status ON jobs (project, submitter, status, seq);
CREATE INDEX jobs_by_deadline ON jobs (project, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX jobs_by_investigation ON jobs (project, submitter, investigation_id, status)
    WHERE investigation_id IS NOT NULL;

CREATE TABLE records (
    kind TEXT NOT NULL,
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, scope, key)
);

-- Results, logs and input files. `stop` is the offset in the blob at which the piece ends.
CREATE TABLE pieces (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    stop INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (owner, name, stop)
);
