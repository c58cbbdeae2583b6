-- Being STABLE, this sees the study as it was at one moment, even if a refresh commits meanwhile.
CREATE OR REPLACE FUNCTION hexhaven._unsaved_plan(arguments jsonb)
RETURNS SETOF shelter_plan_row LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.planning import plans
    return plans.unsaved(arguments)
$$;

CREATE OR REPLACE FUNCTION shelter_plan(
    study text, sites integer DEFAULT NULL, radius_m float8 DEFAULT 500, travel text DEFAULT NULL,
    budget float8 DEFAULT NULL, default_cost float8 DEFAULT NULL,
    goal float8 DEFAULT NULL, district_goal float8 DEFAULT NULL, district_goals jsonb DEFAULT NULL,
    candidates text DEFAULT NULL, min_score float8 DEFAULT NULL, force_in text[] DEFAULT NULL, force_out text[] DEFAULT NULL,
    avoid_hazards boolean DEFAULT true, fault_m float8 DEFAULT 200, hazardous_m float8 DEFAULT 100,
    demand text DEFAULT NULL, share float8 DEFAULT 1, event text DEFAULT NULL,
    capacity boolean DEFAULT false, m2_per_person float8 DEFAULT 3.5, default_capacity float8 DEFAULT NULL,
    lost_mmi float8 DEFAULT NULL, lose_hazards boolean DEFAULT false,
    gap float8 DEFAULT 0.005, time_limit_s float8 DEFAULT 30, save_as text DEFAULT NULL, replace boolean DEFAULT false
) RETURNS SETOF shelter_plan_row LANGUAGE plpython3u AS $$
    from hexhaven.pl.planning import plans
    return plans.plan(globals())
$$;
COMMENT ON FUNCTION shelter_plan IS
'Keep the existing shelters, and choose the new sites that serve the most people: so many sites, or as many as a '
'budget allows, or the fewest that reach a goal. It writes nothing unless save_as names the plan.';

CREATE OR REPLACE FUNCTION shelter_candidates(
    study text, candidates text DEFAULT NULL, min_score float8 DEFAULT NULL,
    avoid_hazards boolean DEFAULT true, fault_m float8 DEFAULT 200, hazardous_m float8 DEFAULT 100
) RETURNS SETOF shelter_candidate_row LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.planning import candidates as sites
    return sites.report(globals())
$$;
COMMENT ON FUNCTION shelter_candidates IS 'The sites that shelter_plan weighs, and why each is eligible or not.';

CREATE OR REPLACE FUNCTION shelter_compare_plans(study text, plan_a text, plan_b text)
RETURNS SETOF shelter_comparison_row LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.planning import saved
    return saved.compare(study, plan_a, plan_b)
$$;
COMMENT ON FUNCTION shelter_compare_plans IS 'Two saved plans side by side, by district.';

CREATE OR REPLACE FUNCTION shelter_drop_plan(study text, plan text)
RETURNS void LANGUAGE plpython3u AS $$
    from hexhaven.pl.planning import saved
    saved.drop(study, plan)
$$;
COMMENT ON FUNCTION shelter_drop_plan IS 'Remove a saved plan.';
