"""What a study answers and holds, in forms that can be compared."""

from psycopg import sql

ANSWERS = """
    SELECT id, public.shelter_score(id), public.quake_hit_density(id, 'synthetic_quake') FROM city.cells ORDER BY id
"""


def contents(db, schemas=("hexhaven", "city")):
    """A digest of every table's rows."""
    tables = db.rows("SELECT schemaname, tablename FROM pg_tables WHERE schemaname = ANY (%s)", list(schemas))
    digest = sql.SQL("SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {} AS t")
    return {table: db.row(digest.format(sql.Identifier(*table))) for table in tables}


def scale_the_people(db, factor):
    """Change a source, so that features, scores, assessments and coverage all go stale."""
    db.execute(
        f"""SET search_path = gis;
        UPDATE city.source_population SET rast = ST_MapAlgebra(rast, 1, '32BF', '[rast] * {factor}');
        RESET search_path"""
    )
