-- A draft is published in this order, so that assets which are listed together lie together.
-- The condition always holds. It keeps a look-up by id, which does not state it, from straying into this index.
CREATE INDEX draft_assets_in_order ON draft_assets (run_id, kind, value) WHERE kind <> '';

CREATE INDEX findings_by_host ON findings (host, project_id);
CREATE INDEX findings_by_status ON findings (project_id, status, ranking, asset_id);
CREATE INDEX findings_by_check ON findings (project_id, check_id, status, ranking, asset_id);

-- How many rows of `findings` there are of each sort. `held` says whether the current version holds them.
CREATE TABLE finding_counts (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    check_id TEXT NOT NULL,
    severity TEXT NOT NULL,
    status TEXT NOT NULL,
    muted BIGINT NOT NULL,
    held BIGINT NOT NULL,
    total BIGINT NOT NULL,
    PRIMARY KEY (project_id, check_id, severity, status, muted, held)
);
INSERT INTO finding_counts
SELECT f.org_id, f.project_id, f.check_id, f.severity, f.status, f.muted, CASE WHEN s.asset_id IS NULL THEN 0 ELSE 1 END, count(*)
FROM findings f LEFT JOIN states s ON s.asset_id = f.asset_id AND s.until = 2147483647
GROUP BY 1, 2, 3, 4, 5, 6, 7;

-- A large graph's index for text and attributes: see search/sieve.rs. `room` is how many more changes it takes.
CREATE TABLE sieves (
    org_id TEXT NOT NULL,
    project_id TEXT PRIMARY KEY,
    room BIGINT NOT NULL
);

-- A block holds the assets of one type from the value `low` up to, and not with, `high`.
CREATE TABLE sieve_blocks (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    number BIGINT NOT NULL,
    kind TEXT NOT NULL,
    low TEXT NOT NULL,
    high TEXT NOT NULL,
    PRIMARY KEY (number, project_id)
);
CREATE INDEX sieve_blocks_in_order ON sieve_blocks (project_id, kind, low);

-- Which blocks of a segment have a bit, in Base64.
CREATE TABLE sieve_slices (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    bit BIGINT NOT NULL,
    segment BIGINT NOT NULL,
    blocks TEXT NOT NULL,
    PRIMARY KEY (bit, project_id, segment)
);
