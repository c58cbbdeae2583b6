CREATE TABLE hexhaven._runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    study text NOT NULL REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    status text NOT NULL DEFAULT 'running' CHECK (status IN ('running', 'succeeded', 'failed', 'backed off')),
    retrain boolean NOT NULL,
    started_by name NOT NULL DEFAULT session_user,
    pid integer NOT NULL DEFAULT pg_backend_pid(),
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    steps jsonb NOT NULL DEFAULT '[]',
    error text,
    error_state text,
    error_detail text,
    error_hint text
);
CREATE INDEX runs_by_study ON hexhaven._runs (study, id);
CALL hexhaven._guard('hexhaven._runs');

CREATE TABLE hexhaven._schedules (
    study text PRIMARY KEY REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    cron text NOT NULL,
    retrain boolean NOT NULL
);
CALL hexhaven._guard('hexhaven._schedules');

-- Users' materialized views that have been refreshed since the study's results last changed.
CREATE TABLE hexhaven._fresh_views (
    study text NOT NULL REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    name text NOT NULL,
    PRIMARY KEY (study, name)
);
CALL hexhaven._guard('hexhaven._fresh_views');
