-- The columns of shelter_coverage as array literals: PL/Python would take longer to hand over the rows than to find them.
CREATE OR REPLACE FUNCTION hexhaven._coverage_columns(
    study text, radius_m float8, travel text, per text, plan text, demand text, share float8, event text,
    capacity boolean, m2_per_person float8, default_capacity float8, lost_mmi float8, lose_hazards boolean
) RETURNS TABLE (cells text, districts text[], figures text[]) LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.planning import coverage
    return coverage.report(globals())
$$;

CREATE OR REPLACE FUNCTION shelter_coverage(
    study text, radius_m float8 DEFAULT 500, travel text DEFAULT NULL, per text DEFAULT 'cell', plan text DEFAULT NULL,
    demand text DEFAULT NULL, share float8 DEFAULT 1, event text DEFAULT NULL,
    capacity boolean DEFAULT false, m2_per_person float8 DEFAULT 3.5, default_capacity float8 DEFAULT NULL,
    lost_mmi float8 DEFAULT NULL, lose_hazards boolean DEFAULT false
) RETURNS SETOF shelter_coverage_row LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT unnest(cells::bigint[])::h3index, unnest(districts), unnest(figures[1]::float8[]),
        unnest(figures[2]::float8[]), unnest(figures[3]::float8[]), unnest(figures[4]::float8[]),
        unnest(figures[5]::float8[]), unnest(figures[6]::float8[]), unnest(figures[7]::float8[]),
        unnest(figures[8]::float8[]), unnest(figures[9]::float8[])
    FROM hexhaven._coverage_columns(
        study, radius_m, travel, per, plan, demand, share, event, capacity, m2_per_person, default_capacity, lost_mmi,
        lose_hazards
    );
END;
COMMENT ON FUNCTION shelter_coverage IS
'Who has a usable shelter within radius_m, per cell or per district, and with capacity who gets a place. Travel is '
'streets (the default where there are roads) or straight. Demand is a share of residents, of a feature column, or of '
'those whom an event hits. A saved plan adds its sites.';

CREATE OR REPLACE FUNCTION shelter_loads(
    study text, radius_m float8 DEFAULT 500, travel text DEFAULT NULL, plan text DEFAULT NULL,
    demand text DEFAULT NULL, share float8 DEFAULT 1, event text DEFAULT NULL,
    m2_per_person float8 DEFAULT 3.5, default_capacity float8 DEFAULT NULL,
    lost_mmi float8 DEFAULT NULL, lose_hazards boolean DEFAULT false
) RETURNS SETOF shelter_load_row LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.planning import coverage
    return coverage.loads(globals())
$$;
COMMENT ON FUNCTION shelter_loads IS
'How many people each shelter takes when as many as possible are placed within reach and none is overfilled. The '
'arguments are those of shelter_coverage.';

CREATE OR REPLACE FUNCTION shelter_hazards(study text)
RETURNS SETOF shelter_hazard_row LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.planning import sites
    return sites.hazards_of_shelters(study)
$$;
COMMENT ON FUNCTION shelter_hazards IS 'Whether each existing shelter stands in a hazard zone: yes, no or unmapped.';

CREATE OR REPLACE FUNCTION shelter_set_reach(study text, radius_m float8, travel text DEFAULT NULL)
RETURNS void LANGUAGE plpython3u AS $$
    from hexhaven.pl.planning import maps
    maps.set_reach(study, radius_m, travel)
$$;
COMMENT ON FUNCTION shelter_set_reach IS
'Choose the radius and travel that shelter_cells and shelter_districts show. They start at 500 m along streets.';

CREATE OR REPLACE FUNCTION hexhaven._street_columns(study text)
RETURNS TABLE (id text, source text, target text, length_m text, x1 text, y1 text, x2 text, y2 text)
LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.planning import network
    return network.arrays(study)
$$;

CREATE OR REPLACE FUNCTION hex_streets(study text) RETURNS SETOF hex_street_row LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT unnest(id::bigint[]), unnest(source::bigint[]), unnest(target::bigint[]), unnest(length_m::float8[]),
        ST_MakeLine(
            ST_Point(unnest(x1::float8[]), unnest(y1::float8[]), 4326),
            ST_Point(unnest(x2::float8[]), unnest(y2::float8[]), 4326)
        )::geometry(LineString, 4326)
    FROM hexhaven._street_columns(study);
END;
COMMENT ON FUNCTION hex_streets IS 'The repaired network that walks are measured on, in the form that pgRouting reads.';
