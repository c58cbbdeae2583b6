CREATE TABLE hexhaven._studies (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    resolution integer NOT NULL CHECK (resolution BETWEEN 0 AND 15),
    synthetic boolean NOT NULL,
    -- No study that answers before this one can hold a cell's ancestor, so a row for the cell itself is the answer.
    direct boolean NOT NULL,
    area geometry(Geometry, 4326) NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    changed_at timestamptz NOT NULL DEFAULT now()
);
CALL hexhaven._guard('hexhaven._studies', 'hexhaven._may_read(name)', 'hexhaven._may_change(name)');
REVOKE INSERT, UPDATE, DELETE ON hexhaven._studies FROM hexhaven_analyst;
GRANT UPDATE (changed_at) ON hexhaven._studies TO hexhaven_analyst;

-- The relations in a study's schema that Hexhaven made. Any other there is the user's own, and is never dropped.
CREATE TABLE hexhaven._relations (
    study text NOT NULL REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    name text NOT NULL,
    body text,
    PRIMARY KEY (study, name)
);
CALL hexhaven._guard('hexhaven._relations');
