-- One scope group of one run, on offer to workers or held by one. A job is held once: its successor has a new id.
CREATE TABLE worker_jobs (
    id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    scope_group TEXT NOT NULL,
    -- The holder of the project's lease who offered it, and the configuration under which that one runs.
    conductor TEXT NOT NULL,
    terms TEXT NOT NULL,
    -- Empty while it is on offer.
    worker TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    fault TEXT NOT NULL
);
CREATE INDEX worker_jobs_by_run ON worker_jobs (run_id);

-- A task that is out with the workers. Its report stays here until it is merged into the draft.
CREATE TABLE handouts (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    task_key BIGINT NOT NULL,
    scope_group TEXT NOT NULL,
    -- The job that last took it.
    job_id TEXT NOT NULL DEFAULT '',
    report TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (run_id, task_key)
);
