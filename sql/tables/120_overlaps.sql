-- The rows of a source that repeat, wholly or in part, what the layer has already. A row is known by `place` and `fields`.
CREATE TABLE hexhaven._overlaps (
    study text NOT NULL,
    layer_id integer NOT NULL REFERENCES hexhaven.layers ON DELETE CASCADE,
    place geometry NOT NULL,
    fields text NOT NULL,
    remainder geometry
);
CREATE INDEX ON hexhaven._overlaps (layer_id);
CALL hexhaven._guard(
    'hexhaven._overlaps',
    changeable => '(study, layer_id) IN (SELECT study, id FROM hexhaven.layers WHERE hexhaven._may_change(study))'
);
