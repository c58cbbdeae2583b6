-- An event belongs to a role, not to a study: one earthquake may strike several studies. The owner is kept by name,
-- which survives a dump.
CREATE TABLE hexhaven._events (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner name NOT NULL DEFAULT current_user,
    name text NOT NULL,
    ids text[] NOT NULL DEFAULT array[]::text[],
    last_message jsonb,  -- what `hexhaven watch` last took from the feed
    UNIQUE (owner, name)
);

-- The event that a name means in a study. A row also lets the study's readers read the event.
CREATE TABLE hexhaven._study_events (
    study text NOT NULL REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    name text NOT NULL,
    event_id integer NOT NULL REFERENCES hexhaven._events,
    fingerprint text,  -- of its table in the study file, if it came from one
    reports_fingerprint text,
    PRIMARY KEY (study, name)
);
CREATE INDEX study_events_by_event ON hexhaven._study_events (event_id);

CREATE TABLE hexhaven.event_versions (
    event_id integer NOT NULL REFERENCES hexhaven._events ON DELETE CASCADE,
    version integer NOT NULL,
    longitude float8 NOT NULL CHECK (longitude BETWEEN -180 AND 180),
    latitude float8 NOT NULL CHECK (latitude BETWEEN -90 AND 90),
    magnitude float8 NOT NULL CHECK (magnitude BETWEEN -2 AND 10),
    depth_km float8 NOT NULL CHECK (depth_km BETWEEN -10 AND 800),
    time timestamptz,
    rake float8 CHECK (rake BETWEEN -180 AND 180),
    scenario boolean NOT NULL,
    country text,
    ground_motion text,
    rupture jsonb,
    maps jsonb NOT NULL,
    withdrawn boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (event_id, version)
);

-- The event's own copy of each map, in safetensors. Later versions that keep a map point back to it.
CREATE TABLE hexhaven._event_maps (
    event_id integer NOT NULL REFERENCES hexhaven._events ON DELETE CASCADE,
    version integer NOT NULL,
    measure text NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (event_id, version, measure)
);
ALTER TABLE hexhaven._event_maps ALTER content SET STORAGE EXTERNAL;

CREATE FUNCTION hexhaven._acts_for(owner name) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(
    pg_has_role(to_regrole(quote_ident(owner))::oid, 'USAGE'),
    (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
);

-- A function, because the policies of _events and _study_events would otherwise name each other.
CREATE FUNCTION hexhaven._owns_event(event_id integer) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN EXISTS (SELECT FROM hexhaven._events AS e WHERE e.id = event_id AND hexhaven._acts_for(e.owner));

CALL hexhaven._guard(
    'hexhaven._events',
    readable => 'hexhaven._acts_for(owner) OR id IN (SELECT event_id FROM hexhaven._study_events)',
    changeable => 'hexhaven._acts_for(owner)'
);

CALL hexhaven._guard('hexhaven._study_events');
-- Only an event's owner lends it: guessing an id, or reading the event through another study, is not enough.
CREATE FUNCTION hexhaven._may_lend(event_id integer, study text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN hexhaven._owns_event(event_id) OR EXISTS (
    SELECT FROM hexhaven._study_events AS lent WHERE lent.study = _may_lend.study AND lent.event_id = _may_lend.event_id
);
CREATE POLICY lending ON hexhaven._study_events AS RESTRICTIVE
USING (true) WITH CHECK (hexhaven._may_lend(event_id, study));

CALL hexhaven._guard(
    'hexhaven.event_versions', 'event_id IN (SELECT id FROM hexhaven._events)', 'hexhaven._owns_event(event_id)'
);
CALL hexhaven._guard(
    'hexhaven._event_maps', 'event_id IN (SELECT id FROM hexhaven._events)', 'hexhaven._owns_event(event_id)'
);
REVOKE UPDATE, DELETE ON hexhaven.event_versions, hexhaven._event_maps FROM hexhaven_analyst;
