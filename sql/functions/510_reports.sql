CREATE OR REPLACE FUNCTION quake_add_report(
    study text, event text, district_id text, hit float8, final boolean DEFAULT false,
    outcome text DEFAULT 'hit', reported_at timestamptz DEFAULT now()
) RETURNS void LANGUAGE plpython3u AS $$
    from hexhaven.pl.quake import reports
    reports.add(study, event, district_id, hit, final, outcome, reported_at)
$$;
COMMENT ON FUNCTION quake_add_report IS
'Record a count from the field for a district, given by its code or name. Until it is final it is a lower bound. '
'The newest report stands, except that a provisional one replaces a final one only by exceeding it.';

CREATE OR REPLACE FUNCTION quake_add_reports(
    study text, event text, source regclass, columns jsonb DEFAULT '{"district": "district_id", "hit": "hit"}',
    final boolean DEFAULT false, origin text DEFAULT NULL
) RETURNS integer LANGUAGE plpython3u AS $$
    from hexhaven.pl.quake import reports
    return reports.add_table(study, event, source, columns, final, origin)
$$;
COMMENT ON FUNCTION quake_add_reports IS
'Record a table of counts, and return how many changed. columns names the column of districts, and one for each '
'outcome. A blank is no report, and an unchanged count is skipped. If you name the list with origin, counts that '
'have left it since the last call are withdrawn.';

CREATE OR REPLACE FUNCTION quake_withdraw_report(study text, event text, district_id text, outcome text DEFAULT 'hit')
RETURNS void LANGUAGE plpython3u AS $$
    from hexhaven.pl.quake import reports
    reports.withdraw(study, event, district_id, outcome)
$$;
COMMENT ON FUNCTION quake_withdraw_report IS 'Count a district as unreported again. Its history is kept.';
