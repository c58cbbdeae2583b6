import json

import pytest


class Plain:
    """The study `s`, at resolution 8: districts W and E, each 0.05 degrees square, from 121.5 E, 25 N."""

    def __init__(self, db):
        self.db = db
        db.execute(
            """
            CREATE TABLE wards AS
            SELECT code, census::float8, ST_MakeEnvelope(x, 25, x + 0.05, 25.05, 4326) AS geom
            FROM (VALUES ('W', NULL, 121.5), ('E', NULL, 121.55)) AS w (code, census, x);
            SELECT hex_create_study('s', 'wards', 8, '{"population": "census"}')
            """
        )

    def add(self, role, source, **options):
        self.db.execute("SELECT hex_add_layer('s', %s, %s, %s)", [role, source, json.dumps(options)])

    def refresh(self):
        """Whether the features had work to do. Either way they must now be the live ones."""
        done = "features" in self.db.value("SELECT hex_refresh('s')")
        stored, live = (self.db.rows(f"SELECT * FROM s.{name} ORDER BY id") for name in ("features", "features_live"))
        assert [row[2:] for row in stored] == [pytest.approx(row[2:]) for row in live]
        return done

    def total(self, figure):
        return self.db.value(f"SELECT sum({figure}) FROM s.features AS f JOIN s.cells AS c ON c.id = f.id")

    def at(self, column, x, y):
        return self.db.value(f"SELECT {column} FROM s.features WHERE cell = ST_Point(%s, %s, 4326) @ 8", x, y)

    def people(self):
        self.refresh()
        return dict(self.db.rows("SELECT district_id, sum(population) FROM s.cell_population GROUP BY 1"))

    def issues(self):
        return self.db.column("SELECT reason FROM hexhaven.data_issues WHERE step IN ('census', 'outlines') ORDER BY 1")


@pytest.fixture
def plain(db):
    return Plain(db)


@pytest.fixture
def own_plain(own_db):
    return Plain(own_db)
