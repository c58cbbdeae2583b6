-- Each scored cell, and each of its ancestors with the mean under it. The key is a bigint because equality on
-- h3index is not leakproof, so row security would keep it from the index.
CREATE TABLE hexhaven.scores (
    cell bigint NOT NULL,
    study_id integer NOT NULL,
    score real NOT NULL,
    direct boolean NOT NULL,
    study text NOT NULL,
    PRIMARY KEY (cell, study_id)
);
CREATE INDEX scores_by_study ON hexhaven.scores (study_id);
CALL hexhaven._guard_lookup('hexhaven.scores');
COMMENT ON TABLE hexhaven.scores IS 'What shelter_score reads.';
