-- What each study's stored features were computed from (`inputs`), the versions of their rows as they were written
-- (`rows`), and a digest of their values (`fingerprint`).
CREATE TABLE hexhaven._features (
    study text PRIMARY KEY REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    names text[] NOT NULL,
    inputs jsonb NOT NULL,
    rows text NOT NULL,
    fingerprint text NOT NULL
);
CALL hexhaven._guard('hexhaven._features');

-- Partial figures for many cells, as array literals. The zonal functions unnest them and add them up.
CREATE TYPE hexhaven._figures AS (
    all_id text, all_class text[], all_size text, all_cell_m2 text, all_valued text, all_total text, all_moment text,
    all_moment2 text, all_min text, all_max text
);
