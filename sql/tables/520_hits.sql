-- The density in each assessed cell and each of its ancestors. Cells with one grandparent share a row, so that an
-- assessment writes a fiftieth as many: `block` is their id with its last two digits masked, and those digits index
-- `densities`.
CREATE TABLE hexhaven.hits (
    block bigint NOT NULL,
    study_id integer NOT NULL,
    direct boolean NOT NULL,
    event text COLLATE "C" NOT NULL,
    study text NOT NULL,
    densities float8[] NOT NULL,
    PRIMARY KEY (event, block, study_id)
);
CALL hexhaven._guard_lookup('hexhaven.hits');
COMMENT ON TABLE hexhaven.hits IS 'What quake_hit_density reads.';
