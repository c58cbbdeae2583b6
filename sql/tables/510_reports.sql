-- Rows are only ever added, so this is each report's history.
CREATE TABLE hexhaven.reports (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    study text NOT NULL,
    event text NOT NULL,
    district_id text NOT NULL,
    outcome text NOT NULL CHECK (outcome <> ''),
    count float8 CHECK (count >= 0 AND count < 'Infinity'),
    final boolean NOT NULL,
    origin text,
    reported_at timestamptz NOT NULL CHECK (isfinite(reported_at)),
    FOREIGN KEY (study, event) REFERENCES hexhaven._study_events (study, name) ON DELETE CASCADE
);
CREATE INDEX reports_by_event ON hexhaven.reports (study, event, outcome);
CALL hexhaven._guard('hexhaven.reports');
REVOKE UPDATE, DELETE ON hexhaven.reports FROM hexhaven_analyst;
COMMENT ON TABLE hexhaven.reports IS 'Every count from the field, including those that a later one replaced.';
COMMENT ON COLUMN hexhaven.reports.outcome IS 'What was counted: hit, or anything else, such as displaced or houses.';
COMMENT ON COLUMN hexhaven.reports.count IS 'NULL withdraws the district''s earlier reports.';
COMMENT ON COLUMN hexhaven.reports.final IS 'False for a provisional count, which is only a lower bound.';
COMMENT ON COLUMN hexhaven.reports.origin IS 'The list that it came in, as named to quake_add_reports.';
