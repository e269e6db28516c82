-- One schema for SQLite and PostgreSQL. Times are milliseconds since 1970, flags are 0 or 1, and `detail` is JSON.

CREATE TABLE orgs (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    max_rate BIGINT
);
INSERT INTO orgs (id, name) VALUES ('default', 'default');

CREATE TABLE projects (
    id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL,
    name TEXT NOT NULL,
    revision BIGINT NOT NULL,
    version BIGINT NOT NULL,
    detail TEXT NOT NULL
);
CREATE UNIQUE INDEX projects_by_name ON projects (org_id, lower(name));

-- An empty project_id binds every project of the organisation.
CREATE TABLE scope_entries (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    request TEXT NOT NULL,
    state TEXT NOT NULL,
    requested_by TEXT NOT NULL,
    decided_by TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    PRIMARY KEY (org_id, project_id, request)
);

-- Small named documents: presets, schedules, mute rules and sealed sessions.
CREATE TABLE documents (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (kind, org_id, project_id, name)
);

CREATE TABLE tokens (
    digest TEXT PRIMARY KEY,
    org_id TEXT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    detail TEXT NOT NULL
);

CREATE TABLE audit (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    outcome TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX audit_by_time ON audit (org_id, at);

CREATE TABLE leases (
    project_id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL,
    holder TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    serial BIGINT NOT NULL,
    state TEXT NOT NULL,
    ended_at BIGINT,
    detail TEXT NOT NULL
);
CREATE UNIQUE INDEX runs_in_order ON runs (project_id, serial);
CREATE INDEX runs_by_state ON runs (state, project_id);

-- The work of a run. `wave` is the batch in which a task became ready.
CREATE TABLE tasks (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    task_key BIGINT NOT NULL,
    kind TEXT NOT NULL,
    stage TEXT NOT NULL,
    state TEXT NOT NULL,
    wave BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    after_key BIGINT,
    budget TEXT NOT NULL,
    lot TEXT NOT NULL,
    -- The task, or once it is done its result.
    body TEXT NOT NULL,
    PRIMARY KEY (run_id, task_key)
);
CREATE INDEX tasks_ready ON tasks (run_id, stage, wave, serial) WHERE state = 'ready';
CREATE INDEX tasks_blocked ON tasks (run_id, after_key) WHERE state = 'blocked';

CREATE TABLE gaps (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    stage TEXT NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (run_id, stage, kind, subject)
);

-- What a run has found, beside the current version. An asset's id is a digest of its project, type and value.
CREATE TABLE draft_assets (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    id BIGINT NOT NULL,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    host TEXT NOT NULL,
    presence TEXT NOT NULL,
    kept BIGINT NOT NULL,
    attributes TEXT NOT NULL,
    sources TEXT NOT NULL,
    origin TEXT NOT NULL,
    seen_at BIGINT NOT NULL,
    PRIMARY KEY (run_id, id)
);

CREATE TABLE draft_edges (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    from_id BIGINT NOT NULL,
    relation TEXT NOT NULL,
    to_id BIGINT NOT NULL,
    PRIMARY KEY (run_id, from_id, relation, to_id)
);

-- What a run has reported in full for an asset: its edges `out` or `in` of one relation, or a `check`.
CREATE TABLE draft_settled (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    aspect TEXT NOT NULL,
    asset_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (run_id, aspect, asset_id, name)
);

CREATE TABLE versions (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    number BIGINT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (project_id, number)
);

-- What is true of an asset in every version, so that seeing it again costs no row.
CREATE TABLE assets (
    id BIGINT PRIMARY KEY,
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    host TEXT NOT NULL,
    sources TEXT NOT NULL,
    origin TEXT NOT NULL,
    first_seen BIGINT NOT NULL,
    last_seen BIGINT NOT NULL,
    -- The last run that accounted for it, the vantages from which it was seen, and the runs in a row that missed it.
    last_run TEXT NOT NULL,
    vantages TEXT NOT NULL,
    missed BIGINT NOT NULL,
    notes TEXT NOT NULL DEFAULT '',
    muted BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX assets_in_order ON assets (project_id, kind, value);
CREATE INDEX assets_by_host ON assets (host, project_id);

-- A row holds in the versions from `since` up to, and not in, `until`. 2147483647 stands for "still holds".
CREATE TABLE states (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    asset_id BIGINT NOT NULL,
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    status TEXT NOT NULL,
    attributes TEXT NOT NULL,
    PRIMARY KEY (asset_id, since)
);
CREATE INDEX states_begun ON states (project_id, since);
CREATE INDEX states_ended ON states (project_id, until) WHERE until < 2147483647;

CREATE TABLE edges (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    from_id BIGINT NOT NULL,
    relation TEXT NOT NULL,
    to_id BIGINT NOT NULL,
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    PRIMARY KEY (from_id, relation, to_id, since)
);
CREATE INDEX edges_inward ON edges (to_id, relation);
CREATE INDEX edges_ended ON edges (project_id, until) WHERE until < 2147483647;

-- Each finding that was ever reported, with what people made of it. `ranking` falls as risk rises.
CREATE TABLE findings (
    asset_id BIGINT PRIMARY KEY,
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    subject_id BIGINT NOT NULL,
    check_id TEXT NOT NULL,
    host TEXT NOT NULL,
    severity TEXT NOT NULL,
    status TEXT NOT NULL,
    muted BIGINT NOT NULL,
    ranking BIGINT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX findings_by_risk ON findings (project_id, ranking, asset_id);
CREATE INDEX findings_by_subject ON findings (subject_id);

CREATE TABLE events (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    serial BIGINT NOT NULL,
    at BIGINT NOT NULL,
    version BIGINT NOT NULL,
    run_id TEXT NOT NULL,
    asset_id BIGINT NOT NULL,
    change TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (project_id, serial)
);
CREATE INDEX events_by_asset ON events (asset_id);
