"""The SQLAlchemy layer, against the same queries in plain SQL."""

import numpy as np
import pytest
import shapely
import sqlalchemy as sa
from geoalchemy2 import Geometry, WKTElement
from geoalchemy2.shape import from_shape
from sqlalchemy.orm import DeclarativeBase, Session

from hexhaven import orm
from hexhaven.errors import InvalidArgument, NotFound

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")


@pytest.fixture(scope="module")
def engine(results_connection):
    engine = orm.create_engine(results_connection.url)
    yield engine
    engine.dispose()


@pytest.fixture
def connection(engine):
    with engine.connect() as connection:
        yield connection


def test_every_relation_of_a_study_and_the_catalog_reflects_with_known_types(connection):
    for schema in ("city", "hexhaven"):
        inspector = sa.inspect(connection)
        for name in inspector.get_table_names(schema) + inspector.get_view_names(schema):
            if not name.startswith(("_", "source_")):
                assert not any(column.type._isnull for column in orm.table(connection, schema, name).c), name


def test_cell_goes_in_and_out_as_text(connection, results):
    cells = orm.table(connection, "city", "cells")
    assert (type(cells.c.cell.type), type(cells.c.geom.type)) == (orm.H3Index, Geometry)
    some = results.column("SELECT cell::text FROM city.cells ORDER BY id LIMIT 2")
    assert connection.scalars(sa.select(cells.c.cell).where(cells.c.cell == some[0])).all() == some[:1]
    assert connection.scalars(sa.select(cells.c.cell).where(cells.c.cell.in_(some)).order_by(cells.c.id)).all() == some


def test_look_ups_take_every_form_of_place(connection, results):
    cell, number, x, y, score, density = results.row(
        "SELECT cell::text, id, longitude, latitude, shelter_score(id), quake_hit_density(id, 'synthetic_quake')"
        " FROM city.cells ORDER BY 6 DESC NULLS LAST LIMIT 1"
    )
    point = shapely.Point(x, y)
    for place in (cell, number, np.int64(number), point, from_shape(point, 4326), WKTElement(point.wkt, 4326)):
        query = sa.select(orm.shelter_score(place, study="city"), orm.quake_hit_density(place, "synthetic_quake"))
        assert connection.execute(query).one() == (score, density)
    cells = orm.table(connection, "city", "cells")
    for place in (cells.c.id, cells.c.cell, sa.func.ST_Centroid(cells.c.geom)):
        assert connection.scalar(sa.select(orm.shelter_score(place)).where(cells.c.id == number)) == score


def test_factors_go_by_name(connection, results):
    ours = connection.scalar(sa.select(orm.quake_hit_density(mmi=8.5, population_per_km2=1000, country="SV")))
    assert (
        ours == results.value("SELECT quake_hit_density(mmi => 8.5, population_per_km2 => 1000, country => 'SV')") > 0
    )


def test_call_has_typed_columns_and_becomes_a_geodataframe(connection, results):
    expected = results.rows("SELECT rank, cell::text, ST_X(geom) FROM shelter_plan('city', 3, 600)")
    results.execute("ROLLBACK; BEGIN")
    plan = orm.call(connection, "shelter_plan", "city", sites=3, radius_m=600.0, travel=None)
    assert (type(plan.c.cell.type), plan.c.people_gained.type.python_type) == (orm.H3Index, float)
    frame = orm.geodataframe(connection, plan)
    assert frame.crs.to_epsg() == 4326
    assert list(zip(frame["rank"], frame.cell, frame.geometry.x, strict=True)) == expected


def test_call_takes_tables_json_and_arrays_and_gives_single_values(connection):
    def run(name, *arguments, **named):
        return connection.scalar(sa.select(orm.call(connection, name, *arguments, **named)))

    run("hex_create_study", "it's", shapely.box(10, 10, 10.01, 10.01), options={"synthetic": True})
    connection.exec_driver_sql("CREATE TABLE people AS SELECT 5 AS n, ST_Point(10.005, 10.005, 4326) AS geom")
    run("hex_add_layer", "it's", "population", "people", {"value": "n"})
    assert "features" in run("hex_refresh", "it's")
    assert run("shelter_train", "city", "boosting", features=["road_km_per_km2"]) == 2
    assert connection.scalar(sa.select(sa.func.sum(orm.table(connection, "it's", "features").c.population))) == 5


def test_view_maps_to_a_class_and_an_empty_result_is_still_a_geodataframe(connection, results):
    class Base(DeclarativeBase):
        pass

    class Hit(Base):
        __table__ = orm.table(connection, "city", "quake_districts")

    worst = Session(connection).scalars(sa.select(Hit).order_by(Hit.hit.desc())).first()
    assert worst.hit == results.value("SELECT max(hit) FROM city.quake_districts")
    assert len(orm.geodataframe(connection, sa.select(Hit.name, Hit.geom).where(Hit.hit == worst.hit)).geometry) == 1
    assert orm.geodataframe(connection, sa.select(Hit.__table__).where(sa.false())).geometry.empty


def test_mistakes_are_named(connection):
    with pytest.raises(NotFound) as caught:
        orm.table(connection, "city", "shelter_cell")
    assert "shelter_cells" in caught.value.hint
    with pytest.raises(NotFound, match="shelter_pln"):
        orm.call(connection, "shelter_pln")
    with pytest.raises(InvalidArgument, match="no geometry"):
        orm.geodataframe(connection, orm.table(connection, "city", "features"))
