-- A source is kept by name, not as a regclass, so that a table swapped in under that name is the one that is read.
CREATE TABLE hexhaven.layers (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    study text NOT NULL REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    role text NOT NULL,
    source text NOT NULL,
    options jsonb NOT NULL,
    coverage geometry(Geometry, 4326),
    fingerprint jsonb,
    UNIQUE (study, role, source)
);
CALL hexhaven._guard('hexhaven.layers');
COMMENT ON TABLE hexhaven.layers IS 'The tables and views that each study reads, by role.';
COMMENT ON COLUMN hexhaven.layers.coverage IS 'The area that the source speaks for. Inside it, nothing found means 0.';
COMMENT ON COLUMN hexhaven.layers.fingerprint IS 'The state of the source when it was last checked.';

-- The district that each code or name in a source with no geometry stands for.
CREATE TABLE hexhaven._matches (
    study text NOT NULL,
    layer_id integer NOT NULL REFERENCES hexhaven.layers ON DELETE CASCADE,
    key text NOT NULL,
    district_id text NOT NULL,
    PRIMARY KEY (layer_id, key)
);
CALL hexhaven._guard(
    'hexhaven._matches',
    changeable => '(study, layer_id) IN (SELECT study, id FROM hexhaven.layers WHERE hexhaven._may_change(study))'
);

CREATE TABLE hexhaven.data_issues (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    study text NOT NULL REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    role text NOT NULL,
    source text,
    source_row text,
    action text NOT NULL CHECK (action IN ('repaired', 'left out', 'flagged')),
    reason text NOT NULL,
    geom geometry(Geometry, 4326),
    step text NOT NULL DEFAULT 'load'
);
CREATE INDEX data_issues_by_role ON hexhaven.data_issues (study, role, step);
CALL hexhaven._guard('hexhaven.data_issues');
COMMENT ON TABLE hexhaven.data_issues IS 'Each source row that was repaired, left out, or kept but flagged, and why.';
COMMENT ON COLUMN hexhaven.data_issues.source_row IS 'The row''s number in its file, or its key in its table.';
COMMENT ON COLUMN hexhaven.data_issues.step IS 'The step that found it, and that replaces it when it runs again.';

-- Rows with no study are Hexhaven's defaults. A study's own row for a value takes the place of the default.
CREATE TABLE hexhaven.classes (
    study text REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    role text NOT NULL CHECK (role IN ('roads', 'pois')),
    value text NOT NULL,
    class text,
    subclass text CHECK (subclass ~ '^[a-z][a-z0-9_]{0,39}$'),
    walkable boolean NOT NULL DEFAULT true,
    CONSTRAINT road_class_is_expressway_main_secondary_or_branch
        CHECK (role <> 'roads' OR class IN ('expressway', 'main', 'secondary', 'branch')),
    CONSTRAINT poi_class_is_one_of_the_eight CHECK (role <> 'pois' OR class IN (
        'residential', 'commerce', 'industry', 'government', 'company', 'hazardous', 'evacuation', 'park'
    )),
    UNIQUE NULLS NOT DISTINCT (study, role, value)
);
CALL hexhaven._guard(
    'hexhaven.classes',
    readable => 'study IS NULL OR study IN (SELECT name FROM hexhaven._studies)',
    dumped => 'study IS NOT NULL'
);
COMMENT ON TABLE hexhaven.classes IS
'The class of each road or POI value, whatever its letter case. Insert a row with your study''s name to override one.';
