-- What a refresh keeps for each study: the reach that its maps show, and its homes and streets as safetensors.
CREATE TABLE hexhaven._coverage (
    study text PRIMARY KEY REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    radius_m float8 NOT NULL DEFAULT 500,
    travel text,
    coverage_fingerprint text,
    score_fingerprint text,
    ground_fingerprint text,
    ground bytea
);
ALTER TABLE hexhaven._coverage ALTER ground SET STORAGE EXTERNAL;
CALL hexhaven._guard('hexhaven._coverage');

CREATE TYPE shelter_coverage_row AS (
    cell h3index, district_id text, people float8, distance_m float8, people_within float8, people_beyond float8,
    people_placed float8, people_uncertain float8, people_unserved float8, unserved_low float8, unserved_high float8
);
COMMENT ON COLUMN shelter_coverage_row.cell IS 'The cell; NULL in a district''s row.';
COMMENT ON COLUMN shelter_coverage_row.district_id IS 'The district, or the one that holds most of the cell.';
COMMENT ON COLUMN shelter_coverage_row.people IS 'People who need a shelter; NULL where that is not known.';
COMMENT ON COLUMN shelter_coverage_row.distance_m IS 'Mean walk to the nearest open shelter, in metres, of those who have a way to one.';
COMMENT ON COLUMN shelter_coverage_row.people_within IS 'People with an open shelter within the radius.';
COMMENT ON COLUMN shelter_coverage_row.people_beyond IS 'People with none.';
COMMENT ON COLUMN shelter_coverage_row.people_placed IS 'People given a place in a shelter of known capacity; NULL without capacity.';
COMMENT ON COLUMN shelter_coverage_row.people_uncertain IS 'People not placed, who can reach a shelter of unknown capacity.';
COMMENT ON COLUMN shelter_coverage_row.people_unserved IS 'People beyond reach or, with capacity, neither placed nor uncertain.';
COMMENT ON COLUMN shelter_coverage_row.unserved_low IS 'people_unserved at the low end of the event''s estimate.';
COMMENT ON COLUMN shelter_coverage_row.unserved_high IS 'people_unserved at the high end of the event''s estimate.';

CREATE TYPE shelter_load_row AS (
    id integer, name text, geom geometry(Point, 4326), district_id text, status text, hazard text,
    capacity float8, capacity_basis text, load float8, mean_walk_m float8
);
COMMENT ON COLUMN shelter_load_row.id IS 'The shelter''s id; for a plan''s site, minus its rank.';
COMMENT ON COLUMN shelter_load_row.name IS 'The shelter''s name.';
COMMENT ON COLUMN shelter_load_row.geom IS 'Where people walk to.';
COMMENT ON COLUMN shelter_load_row.district_id IS 'The district that it stands in.';
COMMENT ON COLUMN shelter_load_row.status IS 'open, planned, not usable, lost to shaking or lost to hazard.';
COMMENT ON COLUMN shelter_load_row.hazard IS 'Whether it stands in a hazard zone: yes, no or unmapped.';
COMMENT ON COLUMN shelter_load_row.capacity IS 'People that it holds; NULL if unknown.';
COMMENT ON COLUMN shelter_load_row.capacity_basis IS 'stated, area, default or unknown.';
COMMENT ON COLUMN shelter_load_row.load IS 'People placed there; NULL for an open shelter of unknown capacity.';
COMMENT ON COLUMN shelter_load_row.mean_walk_m IS 'Their mean walk, in metres.';

CREATE TYPE shelter_hazard_row AS (
    id integer, name text, geom geometry(Point, 4326), district_id text, usable boolean, hazard text
);
COMMENT ON COLUMN shelter_hazard_row.id IS 'The shelter''s id.';
COMMENT ON COLUMN shelter_hazard_row.name IS 'The shelter''s name.';
COMMENT ON COLUMN shelter_hazard_row.geom IS 'Where it stands.';
COMMENT ON COLUMN shelter_hazard_row.district_id IS 'The district that it stands in.';
COMMENT ON COLUMN shelter_hazard_row.usable IS 'Whether it counts as coverage.';
COMMENT ON COLUMN shelter_hazard_row.hazard IS 'yes, no or unmapped. Unmapped is not safe.';

CREATE TYPE shelter_candidate_row AS (
    cell h3index, geom geometry(Point, 4326), name text, district_id text, score real, hazard text,
    eligible boolean, reason text
);
COMMENT ON COLUMN shelter_candidate_row.cell IS 'The cell that holds the site.';
COMMENT ON COLUMN shelter_candidate_row.geom IS 'The site.';
COMMENT ON COLUMN shelter_candidate_row.name IS 'Its name in the candidates layer.';
COMMENT ON COLUMN shelter_candidate_row.district_id IS 'The district that it stands in.';
COMMENT ON COLUMN shelter_candidate_row.score IS 'Its cell''s shelter score.';
COMMENT ON COLUMN shelter_candidate_row.hazard IS 'Whether it stands in a hazard zone: yes, no or unmapped.';
COMMENT ON COLUMN shelter_candidate_row.eligible IS 'Whether a plan may choose it.';
COMMENT ON COLUMN shelter_candidate_row.reason IS 'Why it is eligible, or why not.';

CREATE TYPE shelter_plan_row AS (
    rank integer, cell h3index, geom geometry(Point, 4326), people_gained float8, score real, name text,
    district_id text, reason text, hazard text, capacity float8, cost float8, coverage float8, gap float8,
    shortfall float8
);
COMMENT ON COLUMN shelter_plan_row.rank IS '1 for the site that adds most, then the one that adds most to that, and so on.';
COMMENT ON COLUMN shelter_plan_row.cell IS 'The cell that holds the site.';
COMMENT ON COLUMN shelter_plan_row.geom IS 'The site.';
COMMENT ON COLUMN shelter_plan_row.people_gained IS 'People served who were not by the existing shelters and the sites ranked before.';
COMMENT ON COLUMN shelter_plan_row.score IS 'The cell''s shelter score; NULL with no model.';
COMMENT ON COLUMN shelter_plan_row.name IS 'Its name in the candidates layer.';
COMMENT ON COLUMN shelter_plan_row.district_id IS 'The district that it stands in.';
COMMENT ON COLUMN shelter_plan_row.reason IS 'Why it was eligible.';
COMMENT ON COLUMN shelter_plan_row.hazard IS 'Whether it stands in a hazard zone: yes, no or unmapped. Unmapped is not safe.';
COMMENT ON COLUMN shelter_plan_row.capacity IS 'People that it holds; NULL if unknown.';
COMMENT ON COLUMN shelter_plan_row.cost IS 'Its cost; NULL if unknown.';
COMMENT ON COLUMN shelter_plan_row.coverage IS 'Share of all people served once the sites up to this one are open.';
COMMENT ON COLUMN shelter_plan_row.gap IS 'Proven limit on how far the whole plan is from the best, as a share of people gained or, where a goal is met, of sites.';
COMMENT ON COLUMN shelter_plan_row.shortfall IS 'People by which the whole plan misses its goal or its districts'' goals, whichever is more.';

CREATE TYPE shelter_comparison_row AS (
    district_id text, name text, sites_a integer, sites_b integer, sites_shared integer,
    gained_a float8, gained_b float8, coverage_a float8, coverage_b float8
);
COMMENT ON COLUMN shelter_comparison_row.district_id IS 'The district.';
COMMENT ON COLUMN shelter_comparison_row.name IS 'Its name.';
COMMENT ON COLUMN shelter_comparison_row.sites_a IS 'The first plan''s sites in it.';
COMMENT ON COLUMN shelter_comparison_row.sites_b IS 'The second plan''s sites in it.';
COMMENT ON COLUMN shelter_comparison_row.sites_shared IS 'Sites that both plans have.';
COMMENT ON COLUMN shelter_comparison_row.gained_a IS 'People that the first plan gains there.';
COMMENT ON COLUMN shelter_comparison_row.gained_b IS 'People that the second plan gains there.';
COMMENT ON COLUMN shelter_comparison_row.coverage_a IS 'Share of its people served under the first plan.';
COMMENT ON COLUMN shelter_comparison_row.coverage_b IS 'Share of its people served under the second plan.';

CREATE TYPE hex_street_row AS (
    id bigint, source bigint, target bigint, length_m float8, geom geometry(LineString, 4326)
);
COMMENT ON COLUMN hex_street_row.id IS 'The segment''s number.';
COMMENT ON COLUMN hex_street_row.source IS 'The node at its start.';
COMMENT ON COLUMN hex_street_row.target IS 'The node at its end.';
COMMENT ON COLUMN hex_street_row.length_m IS 'Its length, in metres.';
COMMENT ON COLUMN hex_street_row.geom IS 'The segment.';
