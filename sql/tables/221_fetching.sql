-- hexhaven._next_rows has taken its place.
DROP FUNCTION IF EXISTS hexhaven._fetch;
