"""The `_flat` views, through the routes that BI tools take, as a role that can only read."""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from psycopg.conninfo import conninfo_to_dict

LAYERS = ["quake_cells", "quake_districts", "shelter_cells", "shelter_districts", "shelter_sites"]
FLAT = [f"{layer}_flat" for layer in LAYERS]
UNIT = re.compile(
    r"people|residents|metres|degrees|0 to 1|shelters|km²|mercalli|unit|share|1 for|number", re.IGNORECASE
)

# In a process of its own, where nothing has taught SQLAlchemy any type.
PLAIN_SQLALCHEMY = """
import json, sys, pandas, sqlalchemy
engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=json.loads(sys.argv[1]))
views = [name for name in sqlalchemy.inspect(engine).get_view_names("city") if name.endswith("_flat")]
print(json.dumps({name: pandas.read_sql_table(name, engine, "city").to_json(orient="records") for name in views}))
"""


@pytest.fixture(scope="module")
def reader(results_connection):
    """The connection parameters of a role that reads `city`."""
    role = results_connection.new_role("hexhaven_reader")
    results_connection.execute(f"ALTER ROLE {role} SET default_transaction_read_only = on")
    results_connection.execute("SELECT hex_grant('city', %s)", [role])
    return conninfo_to_dict(results_connection.url) | {"user": role}


def test_information_schema_lists_every_flat_view_with_built_in_types_comments_and_units(reader, results):
    with results.as_role(reader["user"]):
        results.execute("SET LOCAL search_path = ''")
        columns = results.rows(
            """
            SELECT table_name, column_name, data_type, udt_schema,
                   col_description(format('city.%I', table_name)::regclass, ordinal_position)
            FROM information_schema.tables JOIN information_schema.columns USING (table_schema, table_name)
            WHERE table_schema = 'city' AND table_name LIKE '%flat'
            """
        )
        assert all(results.rows(f"TABLE city.{view}") for view in FLAT)
    assert sorted({column[0] for column in columns}) == FLAT
    assert {column[3] for column in columns} == {"pg_catalog"}
    assert [column[:2] for column in columns if not column[4] or column[2] in ("bigint", "ARRAY")] == []
    quantities = [column for column in columns if column[2] in ("real", "double precision")]
    assert [column for column in quantities if not UNIT.search(column[4])] == []


def test_plain_sqlalchemy_and_pandas_read_them_and_a_cell_survives_javascripts_numbers(reader, results):
    command = [sys.executable, "-W", "error", "-c", PLAIN_SQLALCHEMY, json.dumps(reader)]
    views = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert sorted(views) == FLAT
    cells = pd.DataFrame(json.loads(views["shelter_cells_flat"], parse_int=float))
    assert set(zip(cells.id, cells.cell, strict=True)) == set(
        results.rows("SELECT id::text, cell::text FROM city.cells")
    )
    assert cells.population.sum() == pytest.approx(results.value("SELECT sum(population) FROM city.features"))


@pytest.mark.slow
def test_odbc_lists_and_reads_them(reader, results):
    import pyodbc

    connection = pyodbc.connect(
        "Driver={{PostgreSQL Unicode}};Servername={host};Port={port};Database={dbname};Username={user}".format(**reader)
    )
    cursor = connection.cursor()
    assert set(FLAT) <= {table.table_name for table in cursor.tables(schema="city", tableType="VIEW")}
    for view in FLAT:
        types = {column.type_name for column in cursor.columns(view, schema="city").fetchall()}
        assert types <= {"bool", "float4", "float8", "int4", "text"}
        assert len(cursor.execute(f"SELECT * FROM city.{view}").fetchall()) == len(results.rows(f"TABLE city.{view}"))
    query = "SELECT cell, district_name, hit FROM city.quake_cells_flat ORDER BY cell"
    assert [tuple(row) for row in cursor.execute(query)] == results.rows(query)
    connection.close()


@pytest.mark.parametrize("layer", LAYERS)
def test_flat_view_has_its_layers_rows_at_points_inside_them(results, layer):
    outside, rows, expected = results.row(
        f"""
        SELECT count(*) FILTER (WHERE NOT ST_Intersects(l.geom, ST_Point(f.longitude, f.latitude, 4326))), count(*),
               (SELECT count(*) FROM city.{layer})
        FROM city.{layer}_flat AS f JOIN city.{layer} AS l ON l.id::text = f.id::text
        """
    )
    assert (outside, rows) == (0, expected)


@pytest.mark.parametrize(
    ("change", "layer", "column"),
    [
        ("shelter_train('city', 'boosting', features => '{road_km_per_km2}')", "shelter_districts", "score"),
        ("shelter_set_reach('city', 900)", "shelter_districts", "coverage"),
        ("shelter_plan('city', 2, save_as => 'another')", "shelter_sites", "people_gained"),
        ("quake_add_event('later', avg(longitude), avg(latitude), 7, 9) FROM city.cells;"
         " SELECT quake_assess('city', 'later')",
         "quake_districts", "hit"),
    ],
)  # fmt: skip
def test_flat_views_and_styles_follow_a_call_with_no_refresh(results, change, layer, column):
    values = f"SELECT {column} FROM city.{layer}{{}} ORDER BY 1"
    before = results.column(values.format("_flat"))
    results.execute(f"SELECT {change}")
    assert before != results.column(values.format("_flat")) == results.column(values.format(""))
    assert results.value("SELECT hex_refresh('city')") == []


def test_summary_gains_a_column_under_a_users_view(results):
    results.execute("CREATE VIEW mine AS SELECT name FROM city.shelter_districts_flat")
    results.execute("ALTER TABLE city.shelter_districts ADD later integer DEFAULT 7")
    results.execute("SELECT hex_refresh('city')")
    assert results.column("SELECT DISTINCT later FROM city.shelter_districts_flat") == [7]
    assert results.rows("TABLE mine")
    assert results.column("SELECT matviewname FROM pg_matviews WHERE matviewname LIKE 'shelter%'") == [
        "shelter_districts_summary"
    ]
