CREATE OR REPLACE FUNCTION hex_refresh(study text)
RETURNS text[] LANGUAGE plpython3u AS $$
    from hexhaven.pl import refresh
    return refresh.refresh(study)
$$;
COMMENT ON FUNCTION hex_refresh IS
'Bring a study''s features, scores and assessments up to date, all or nothing. Returns the steps that had work to do.';
