-- A tile's homes, or its streets and their repairs, as safetensors, under a digest of what they were made from.
-- Jobs add rows beside a refresh. With a unique key, one would wait for the other to commit.
CREATE TABLE hexhaven._ground (
    study text NOT NULL REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    inputs text NOT NULL,
    arrays bytea NOT NULL,
    repairs bytea
);
ALTER TABLE hexhaven._ground ALTER arrays SET STORAGE EXTERNAL, ALTER repairs SET STORAGE EXTERNAL;
CREATE INDEX ground_by_inputs ON hexhaven._ground (inputs);
CALL hexhaven._guard('hexhaven._ground');

-- By tile: its rows of _ground, its repairs' rows of data_issues, and what its rows of shelter_cells rest on.
-- The column `ground` is no longer filled.
ALTER TABLE hexhaven._coverage ADD ground_tiles jsonb, ADD listed jsonb, ADD map_tiles jsonb;
