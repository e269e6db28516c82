-- What the Neo4j mirror has yet to follow. Asset 0 stands for the whole project, and takes the place of its other rows.
-- `stamp` is new with each change, so that a row is cleared only by one who has seen that change.
CREATE TABLE outbox (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    asset_id BIGINT NOT NULL,
    stamp BIGINT NOT NULL,
    PRIMARY KEY (project_id, asset_id)
);

-- Files of the same content share one object. `event` is the place in the timeline of the first of them, and else 0.
CREATE TABLE files (
    id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    version BIGINT NOT NULL,
    file_type TEXT NOT NULL,
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    asset TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    event BIGINT NOT NULL,
    has_findings BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    sha256 TEXT NOT NULL,
    object_key TEXT NOT NULL,
    link_key TEXT NOT NULL
);
CREATE INDEX files_by_time ON files (project_id, created_at);
CREATE INDEX files_by_name ON files (project_id, name);
CREATE INDEX files_by_object ON files (object_key);

-- Objects that no file stands for, being uploaded or given up. Each is deleted once it is due.
CREATE TABLE loose_objects (
    object_key TEXT PRIMARY KEY,
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    due_at BIGINT NOT NULL
);
