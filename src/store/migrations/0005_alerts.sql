-- A message for one of the operator's channels, written with the version that it tells of.
-- No process but the one that last raised `attempts` may send it before `held_until`.
CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    channel TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    state TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    held_until BIGINT NOT NULL,
    fault TEXT NOT NULL
);
CREATE INDEX alerts_due ON alerts (due_at) WHERE state = 'waiting';
