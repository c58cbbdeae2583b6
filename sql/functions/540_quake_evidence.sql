-- How well the methods do, and each step of the paper. All read an event's final reports, and write nothing.

CREATE OR REPLACE FUNCTION quake_evaluate(
    study text, event text, outcome text DEFAULT 'hit', seed integer DEFAULT 0, repeats integer DEFAULT 3
) RETURNS TABLE (
    method text, mae float8, median_log_error float8, rank_correlation float8, coverage float8, interval_score float8,
    log_interval_score float8, districts integer
) LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.quake import evidence
    return evidence.evaluate(study, event, outcome, seed, repeats)
$$;
COMMENT ON FUNCTION quake_evaluate IS
'Each method''s errors on districts that it has not seen: 15 blocks of them, dealt to five folds. coverage is the share '
'of reports inside the 80% range; a lower interval score is better. default is what quake_train and quake_assess give.';

CREATE OR REPLACE FUNCTION quake_held_out(
    study text, event text, outcome text DEFAULT 'hit', seed integer DEFAULT 0, repeats integer DEFAULT 3
) RETURNS TABLE (
    method text, repeat integer, fold integer, district_id text, name text, reported float8, hit float8,
    hit_low float8, hit_high float8
) LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.quake import evidence
    return evidence.held_out(study, event, outcome, seed, repeats)
$$;
COMMENT ON FUNCTION quake_held_out IS
'The estimates behind quake_evaluate, beside each district''s report. In one connection the two share their work.';

CREATE OR REPLACE FUNCTION quake_evaluate_total(
    study text, event text, reports integer DEFAULT 5, draws integer DEFAULT 100, seed integer DEFAULT 0
) RETURNS TABLE (reported float8, median_factor float8, coverage float8) LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.quake import evidence
    return evidence.evaluate_total(study, event, reports, draws, seed)
$$;
COMMENT ON FUNCTION quake_evaluate_total IS
'Give the packaged curve a few of the final reports, drawn at random, and see by what factor it misses the total of '
'them all, and how often its range holds that total.';

CREATE OR REPLACE FUNCTION quake_errors(study text, event text, model text DEFAULT NULL, outcome text DEFAULT 'hit')
RETURNS TABLE (district_id text, name text, reported float8, estimate float8, error float8, error_rate float8)
LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.quake import evidence
    return evidence.errors(study, event, model, outcome)
$$;
COMMENT ON FUNCTION quake_errors IS
'A model''s own total for each district, with no updating, as in the paper''s Table 6. error is the distance from the '
'report, so avg(error) is the MAE; error_rate is that over the report. It is a test only for an event that the model '
'was not trained on.';

CREATE OR REPLACE FUNCTION quake_correlations(study text, event text, points integer DEFAULT 1000, seed integer DEFAULT 0)
RETURNS TABLE (factor text, kind text, coefficient float8, p_value float8, samples integer)
LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.quake import paper
    return paper.correlations(study, event, points, seed)
$$;
COMMENT ON FUNCTION quake_correlations IS
'Spearman''s coefficient between each factor and the reported density of people hit, at random points. As in the '
'paper, p_value takes the points to be independent, though those in one district share a report.';

CREATE OR REPLACE FUNCTION quake_histograms(
    study text, event text, intervals integer DEFAULT 10, points integer DEFAULT 1000, seed integer DEFAULT 0
) RETURNS TABLE (factor text, bin integer, low float8, high float8, samples integer, hit_per_km2 float8)
LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.quake import paper
    return paper.histograms(study, event, intervals, points, seed)
$$;
COMMENT ON FUNCTION quake_histograms IS 'The mean reported density in equal intervals of each factor, at random points.';

CREATE OR REPLACE FUNCTION quake_sample_classes(
    study text, event text, points integer DEFAULT 1000, seed integer DEFAULT 0
) RETURNS TABLE (factor text, class integer, low float8, high float8, mean float8, samples integer)
LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.quake import paper
    return paper.classes(study, event, points, seed)
$$;
COMMENT ON FUNCTION quake_sample_classes IS
'The paper''s Table 5: Jenks classes of the strongest environmental and seismic factors, and the points that each gets.';

CREATE OR REPLACE FUNCTION quake_samples(
    study text, event text, sampling text DEFAULT 'optimised', points integer DEFAULT 1000, seed integer DEFAULT 0
) RETURNS TABLE (
    id integer, cell h3index, longitude float8, latitude float8, district_id text, hit_per_km2 float8, training boolean
) LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.quake import paper
    return paper.samples(study, event, sampling, points, seed)
$$;
COMMENT ON FUNCTION quake_samples IS
'The points that the paper''s network is trained and tested on, random or optimised, each at the centre of its cell.';

CREATE OR REPLACE FUNCTION quake_sweep(
    study text, event text, sizes integer[] DEFAULT '{4,6,8,10,12,14,16,18,20}', epochs integer DEFAULT 200,
    seed integer DEFAULT 0
) RETURNS TABLE (
    sampling text, hidden integer, iterations integer, converged boolean, training_error float8, rmse float8
) LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.quake import paper
    return paper.sweep(study, event, sizes, epochs, seed)
$$;
COMMENT ON FUNCTION quake_sweep IS
'The paper''s network at each hidden size, on random and optimised samples: the epochs taken towards a scaled error of '
'0.0003, and the RMSE in people per km² on the 30% of points kept for testing, which share districts with the rest.';
