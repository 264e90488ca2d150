-- A job is its JSON body. The other columns repeat what queries need. Times are microseconds since 1970.
CREATE TABLE jobs (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" PRIMARY KEY,
    project text COLLATE "C" NOT NULL,
    submitter text COLLATE "C" NOT NULL,
    operation_id text COLLATE "C",
    investigation_id text COLLATE "C",
    fingerprint text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    due_at bigint,
    body text NOT NULL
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
    kind text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (kind, scope, key)
);

-- Results, logs and input files. `stop` is the offset in the blob at which the piece ends.
CREATE TABLE pieces (
    owner text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    stop bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (owner, name, stop)
);
-- Most of the bytes are floats, which take longer to compress than to compute.
ALTER TABLE pieces ALTER COLUMN data SET STORAGE EXTERNAL;
-- Dead rows slow the head of the queue, however many finished jobs lie behind it.
ALTER TABLE jobs SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

-- VACUUM needs a little room before it can free any. On a full disk, emptying this table gives it a megabyte.
-- It has no index and no TOAST table, which TRUNCATE would need room to make anew.
CREATE TABLE ballast AS SELECT generate_series(1, 30000);
