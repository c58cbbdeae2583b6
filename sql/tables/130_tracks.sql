-- Change tracking for the tables of a large study. It rests on rows' addresses, so a restore starts it afresh.

-- `basis` is the table's file and the way that it is read. `origin` names the last check of all its rows, and `edits`
-- has a box for each place where rows have changed since.
CREATE TABLE hexhaven._tracks (
    study text NOT NULL,
    layer_id integer PRIMARY KEY REFERENCES hexhaven.layers ON DELETE CASCADE,
    basis text NOT NULL,
    origin text NOT NULL,
    edits bytea NOT NULL
);

-- The version and the box of each row in a run of the table's pages.
CREATE TABLE hexhaven._tracked_rows (
    study text NOT NULL,
    layer_id integer NOT NULL REFERENCES hexhaven.layers ON DELETE CASCADE,
    run integer NOT NULL,
    versions bytea NOT NULL,
    boxes bytea NOT NULL,
    PRIMARY KEY (layer_id, run)
);
ALTER TABLE hexhaven._tracked_rows ALTER versions SET STORAGE EXTERNAL, ALTER boxes SET STORAGE EXTERNAL;

CALL hexhaven._guard(
    'hexhaven._tracks',
    changeable => '(study, layer_id) IN (SELECT study, id FROM hexhaven.layers WHERE hexhaven._may_change(study))',
    dumped => 'false'
);
CALL hexhaven._guard(
    'hexhaven._tracked_rows',
    changeable => '(study, layer_id) IN (SELECT study, id FROM hexhaven.layers WHERE hexhaven._may_change(study))',
    dumped => 'false'
);
