-- A model is data: JSON, and files in ONNX or safetensors. It belongs to its study's owner.
CREATE TABLE hexhaven.models (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    study text NOT NULL REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    kind text NOT NULL CHECK (kind IN ('shelter', 'quake')),
    version integer NOT NULL,
    method text NOT NULL,
    active boolean NOT NULL,
    format integer NOT NULL,
    features text[] NOT NULL,
    parameters jsonb NOT NULL,
    metrics jsonb NOT NULL,
    data_fingerprint text NOT NULL,
    libraries jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (study, kind, version)
);
CREATE UNIQUE INDEX models_one_active ON hexhaven.models (study, kind) WHERE active;
CALL hexhaven._guard('hexhaven.models');
COMMENT ON TABLE hexhaven.models IS 'Every stored version of each study''s shelter and earthquake models.';

CREATE TABLE hexhaven._model_files (
    model_id integer NOT NULL REFERENCES hexhaven.models ON DELETE CASCADE,
    name text NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (model_id, name)
);
ALTER TABLE hexhaven._model_files ALTER content SET STORAGE EXTERNAL;
CALL hexhaven._guard(
    'hexhaven._model_files',
    readable => 'model_id IN (SELECT id FROM hexhaven.models)',
    changeable => 'model_id IN (SELECT id FROM hexhaven.models WHERE hexhaven._may_change(study))'
);
