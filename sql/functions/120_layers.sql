CREATE OR REPLACE FUNCTION hex_add_layer(study text, role text, source regclass, options jsonb DEFAULT '{}')
RETURNS void LANGUAGE plpython3u AS $$
    from hexhaven.pl import layers
    layers.add(study, role, source, options)
$$;
COMMENT ON FUNCTION hex_add_layer IS
'Give a study a table or view to read in a role, or change the options of one that it has. Options are the study '
'file''s keys. The source is never changed. Features follow at the next hex_refresh.';

CREATE OR REPLACE FUNCTION hex_remove_layer(study text, role text, source text DEFAULT NULL)
RETURNS void LANGUAGE plpython3u AS $$
    from hexhaven.pl import layers
    layers.remove(study, role, source)
$$;
COMMENT ON FUNCTION hex_remove_layer IS
'Stop reading one source of a role, or all of them. Tables that Hexhaven loaded are dropped; your own are not.';
