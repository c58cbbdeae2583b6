import pytest

from tests.fixtures.server import Database


@pytest.fixture(scope="session")
def trained_connection(loaded, city_file):
    with Database.open(loaded("city", city_file)) as connection:
        connection.execute("SELECT shelter_train('city', alphas => '{0.5, 0.85}')")
        yield connection


@pytest.fixture
def trained(trained_connection):
    """The study `city` with version 1 of a shelter model, in a transaction that is rolled back."""
    with trained_connection.rolled_back():
        yield trained_connection


@pytest.fixture(scope="session")
def scores():
    """Gives a study's scores in the order of its cells."""
    return lambda db, study="city": db.column(f"SELECT shelter_score(id, %s) FROM {study}.cells ORDER BY id", study)


@pytest.fixture(scope="session")
def twin():
    """Makes a study on the city's area, or a part of it, with some of the city's layers."""

    def make(db, name, roles=("population", "pois", "shelters"), resolution=9, where="true", synthetic=True):
        area = f"(SELECT ST_Union(geom) FROM city.districts WHERE {where})"
        options = f'{{"synthetic": {str(synthetic).lower()}}}'
        db.execute(f"CREATE TABLE {name}_area AS SELECT {area} AS geom")
        db.execute(f"SELECT hex_create_study('{name}', '{name}_area'::regclass, {resolution}, '{options}')")
        db.execute(
            "SELECT hex_add_layer(%s, role, source::regclass, options - 'loaded' - 'fingerprint' - 'file')"
            " FROM hexhaven.layers WHERE study = 'city' AND role = ANY (%s)",
            [name, list(roles)],
        )

    return make
