import pytest


@pytest.fixture(scope="session")
def make_town():
    """Makes a study of two districts east of 10°E, 45°N, with 1,000 people in the west one and 3,000 in the east."""

    def make(db, name="town", x=10.0, y=45.0):
        db.execute("DROP TABLE IF EXISTS pg_temp.areas")
        db.execute(
            """
            CREATE TEMP TABLE areas AS
            SELECT code AS id, people, ST_MakeEnvelope(west, %(y)s, west + 0.2, %(y)s + 0.1, 4326) AS geom
            FROM (VALUES ('west', 1000, %(x)s), ('east', 3000, %(x)s + 0.2)) AS v (code, people, west)
            """,
            {"x": x, "y": y},
        )
        db.execute("""SELECT hex_create_study(%s, 'areas'::regclass, 7, '{"id": "id"}')""", [name])
        db.execute(f"CREATE TABLE {name}.people AS TABLE areas")
        db.execute(
            """SELECT hex_add_layer(%s, 'population', %s::regclass, '{"value": "people"}')""", [name, f"{name}.people"]
        )
        db.execute("SELECT hex_refresh(%s)", [name])
        return db

    return make


@pytest.fixture
def town(db, make_town):
    return make_town(db)
