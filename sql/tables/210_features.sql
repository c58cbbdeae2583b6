-- What each study's stored features were computed from (`inputs`), the versions of their rows as they were written
-- (`rows`), and a digest of their values (`fingerprint`). `tiles` has the same digests for each tile of a large study.
CREATE TABLE hexhaven._features (
    study text PRIMARY KEY REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    names text[] NOT NULL,
    inputs jsonb NOT NULL,
    tiles jsonb NOT NULL,
    rows text NOT NULL,
    fingerprint text NOT NULL
);
CALL hexhaven._guard('hexhaven._features');

-- Tiles that jobs have worked out ahead of a refresh: each feature's `figures`, in the order of the tile's cells.
-- The refresh takes those whose `inputs` are still the tile's.
CREATE TABLE hexhaven._staged_features (
    study text NOT NULL REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    tile bigint NOT NULL,
    inputs text NOT NULL,
    feature text NOT NULL,
    figures float8[] NOT NULL,
    PRIMARY KEY (study, tile, inputs, feature)
);
ALTER TABLE hexhaven._staged_features ALTER figures SET STORAGE EXTERNAL;
CALL hexhaven._guard('hexhaven._staged_features', dumped => 'false');

-- Partial figures for many cells, as array literals. The zonal functions unnest them and add them up.
CREATE TYPE hexhaven._figures AS (
    all_id text, all_class text[], all_size text, all_cell_m2 text, all_valued text, all_total text, all_moment text,
    all_moment2 text, all_min text, all_max text
);
