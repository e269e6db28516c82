-- A draft is published in this order, so that assets which are listed together lie together.
CREATE INDEX draft_assets_in_order ON draft_assets (run_id, kind, value);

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
