import json

import pytest


class Town:
    """The study `s`: districts 01 West and 02 East, each 0.05 degrees square, from 121.5 E, 25 N."""

    def __init__(self, db):
        self.db = db
        db.execute(
            """
            CREATE TABLE wards AS SELECT code, name, county, ST_MakeEnvelope(x, 25, x + 0.05, 25.05, 4326) AS geom
            FROM (VALUES ('01', 'West', 'Shire', 121.5), ('02', 'East', 'Shire', 121.55)) AS w (code, name, county, x);
            SELECT hex_create_study('s', 'wards', 8)
            """
        )

    def table(self, name, columns, *rows):
        """A table whose `geom` is given as WKT, in degrees unless it says otherwise."""
        self.db.execute(f"CREATE TABLE {name} ({columns})")
        for row in rows:
            values = [f"SRID=4326;{v}" if str(v).startswith(("POINT", "LINE", "POLY", "MULTI")) else v for v in row]
            self.db.execute(f"INSERT INTO {name} VALUES ({', '.join(['%s'] * len(row))})", values)

    def add(self, role, source, **options):
        self.db.execute("SELECT hex_add_layer('s', %s, %s, %s)", [role, source, json.dumps(options)])

    def refusal(self, role, source, **options):
        """The whole text of the error that adding a layer raises."""
        error = self.db.error("SELECT hex_add_layer('s', %s, %s, %s)", role, source, json.dumps(options))
        return " ".join(filter(None, (error.message_primary, error.message_detail, error.message_hint)))

    def refresh(self):
        return "layers" in self.db.value("SELECT hex_refresh('s')")

    def issues(self, role):
        query = "SELECT source_row, action, reason FROM hexhaven.data_issues WHERE role = %s ORDER BY 1, 2, 3"
        return self.db.rows(query, role)


@pytest.fixture
def town(db):
    return Town(db)


@pytest.fixture
def own_town(own_db):
    return Town(own_db)
