-- What the jobs of "hexhaven refresh --jobs" call, ahead of hex_refresh.

-- The tiles that may have work. A small study has none.
CREATE OR REPLACE FUNCTION hexhaven._outstanding_tiles(study text)
RETURNS TABLE (tile bigint, roles text[], stored text) LANGUAGE plpython3u SET jit = off AS $$
    from hexhaven.pl import features
    return features.outstanding(study)
$$;

CREATE OR REPLACE FUNCTION hexhaven._stage_tile(study text, tile bigint, roles text[], stored text)
RETURNS boolean LANGUAGE plpython3u SET jit = off AS $$
    from hexhaven.pl.features import tiling
    return tiling.stage(study, tile, roles, stored)
$$;

-- The same for a Dask worker, which runs the kernels itself. Returns the calls that `answers` still lacks.
CREATE OR REPLACE FUNCTION hexhaven._relay_tile(study text, tile bigint, roles text[], stored text, answers text)
RETURNS text[] LANGUAGE plpython3u SET jit = off AS $$
    from hexhaven.pl.features import tiling
    return tiling.relay(study, tile, roles, stored, answers)
$$;
