-- An upgraded database would otherwise keep these, whose Python is gone.
DROP FUNCTION IF EXISTS
    hexhaven._outstanding_tiles, hexhaven._py__outstanding_tiles, hexhaven._stage_tile, hexhaven._py__stage_tile,
    hexhaven._relay_tile, hexhaven._py__relay_tile;
