-- The attributes that steer publishing. `resolves` is NULL for what is not a name.
ALTER TABLE states ADD COLUMN gone BIGINT NOT NULL DEFAULT 0;
ALTER TABLE states ADD COLUMN seed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE states ADD COLUMN resolves BIGINT;
ALTER TABLE states ADD COLUMN rotating BIGINT NOT NULL DEFAULT 0;
ALTER TABLE states ADD COLUMN second_hand BIGINT NOT NULL DEFAULT 0;
UPDATE states SET gone = 1 WHERE attributes LIKE '%"gone":true%';
UPDATE states SET seed = 1 WHERE attributes LIKE '%"seed":true%';
UPDATE states SET resolves = 1 WHERE attributes LIKE '%"resolves":true%';
UPDATE states SET resolves = 0 WHERE attributes LIKE '%"resolves":false%';
UPDATE states SET rotating = 1 WHERE attributes LIKE '%"rotating":true%';
UPDATE states SET second_hand = 1 WHERE attributes LIKE '%"second_hand":true%';
CREATE INDEX states_of_seeds ON states (project_id) WHERE seed = 1 AND until = 2147483647;

-- The resolvers or servers that showed an asset, as JSON. Empty if it is not known which did.
ALTER TABLE assets ADD COLUMN places TEXT NOT NULL DEFAULT '';

-- `answers` says who showed or denied the asset in this run, as JSON.
ALTER TABLE draft_assets ADD COLUMN answers TEXT NOT NULL DEFAULT '';
ALTER TABLE draft_assets ADD COLUMN rotating BIGINT NOT NULL DEFAULT 0;
UPDATE draft_assets SET rotating = 1 WHERE attributes LIKE '%"rotating":true%';
-- A run that was under way had no proof for these. What they would have removed is carried forward.
DELETE FROM draft_settled;

-- What the latest full run would have removed, and held back for a person to accept.
CREATE TABLE held_removals (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    asset_id BIGINT NOT NULL,
    run_id TEXT NOT NULL,
    loss TEXT NOT NULL,
    cause TEXT NOT NULL,
    held_at BIGINT NOT NULL,
    PRIMARY KEY (project_id, asset_id)
);

-- Whether someone has confirmed or accepted a finding since it was last fixed or dismissed. A client sees only those.
ALTER TABLE findings ADD COLUMN vetted BIGINT NOT NULL DEFAULT 0;
UPDATE findings SET vetted = 1 WHERE status IN ('confirmed', 'accepted_risk') OR (
    status IN ('retest_required', 'reopened')
    AND (SELECT coalesce(max(e.serial), 0) FROM events e WHERE e.asset_id = findings.asset_id AND e.detail LIKE '%"to":"confirmed"%')
      > (SELECT coalesce(max(e.serial), 0) FROM events e WHERE e.asset_id = findings.asset_id AND e.detail LIKE '%"to":"fixed"%')
);

DROP TABLE finding_counts;
CREATE TABLE finding_counts (
    org_id TEXT NOT NULL,
    project_id TEXT NOT NULL,
    check_id TEXT NOT NULL,
    severity TEXT NOT NULL,
    status TEXT NOT NULL,
    muted BIGINT NOT NULL,
    held BIGINT NOT NULL,
    vetted BIGINT NOT NULL,
    total BIGINT NOT NULL,
    PRIMARY KEY (project_id, check_id, severity, status, muted, held, vetted)
);
INSERT INTO finding_counts
SELECT f.org_id, f.project_id, f.check_id, f.severity, f.status, f.muted, CASE WHEN s.asset_id IS NULL THEN 0 ELSE 1 END, f.vetted, count(*)
FROM findings f LEFT JOIN states s ON s.asset_id = f.asset_id AND s.until = 2147483647
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8;
