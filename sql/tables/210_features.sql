-- What each study's stored features were computed from.
CREATE TABLE hexhaven._features (
    study text PRIMARY KEY REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    names text[] NOT NULL,
    inputs jsonb NOT NULL,
    fingerprint text NOT NULL
);
CALL hexhaven._guard('hexhaven._features');

-- Partial figures for many cells, as array literals. The zonal functions unnest them and add them up.
CREATE TYPE hexhaven._figures AS (
    cells text, classes text[], size text, cell_m2 text, valued text, total text, moment text, moment2 text,
    min text, max text
);
