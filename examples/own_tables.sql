-- A study from tables that are already in the database, with no files and no command line.
-- The town and its earthquake are synthetic. Run it with: hexhaven psql -f examples/own_tables.sql

CREATE TABLE wards AS
SELECT format('%s%s', chr(65 + x), y) AS code, 2000 + 900 * x * y AS residents,
       ST_MakeEnvelope(-30 + x / 50.0, 20 + y / 50.0, -30 + (x + 1) / 50.0, 20 + (y + 1) / 50.0, 4326) AS geom
FROM generate_series(0, 3) AS x, generate_series(0, 3) AS y;

CREATE TABLE halls AS
SELECT 'Hall ' || code AS name, 400 AS places, ST_Centroid(geom) AS geom FROM wards WHERE residents > 4000;

SELECT hex_create_study('example_town', 'wards'::regclass, 9, '{"id": "code", "synthetic": true}');
SELECT hex_add_layer('example_town', 'population', 'wards', '{"value": "residents"}');
SELECT hex_add_layer('example_town', 'shelters', 'halls', '{"name": "name", "capacity": "places"}');
SELECT hex_refresh('example_town');

-- Where should three more shelters go?
SELECT rank, cell, round(people_gained) AS people_gained FROM shelter_plan('example_town', 3, candidates => 'all');

-- Which wards would an earthquake hit hardest, once one of them has reported?
SELECT quake_add_event('example_drill', -29.95, 20.05, magnitude => 6.5, depth_km => 10, scenario => true);
SELECT quake_add_report('example_town', 'example_drill', 'C2', 900, final => true);
SELECT summary FROM quake_assess('example_town', 'example_drill');
SELECT district_id, round(hit_low) AS low, round(hit_high) AS high FROM example_town.quake_districts ORDER BY rank LIMIT 3;
