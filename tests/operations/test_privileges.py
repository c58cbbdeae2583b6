import re
from pathlib import Path

import pytest
from psycopg import sql

from hexhaven import synthetic
from tests.fixtures.server import Database
from tests.operations.conftest import OWNER, as_user
from tests.operations.state import ANSWERS, contents

# An argument of each type, for calling functions that this file knows nothing else about.
ARGUMENTS = {
    "study": "'city'", "event": "'synthetic_quake'", "kind": "'shelter'", "plan": "'next_ten'", "cron": "'0 3 * * *'",
    "role": "'roads'", "district_id": "'001'", "reader": "current_user", "regclass": "'hexhaven.classes'",
    "text": "'x'", "integer": "1", "double precision": "500", "bytea": "''", "jsonb": "'{}'", "text[]": "'{x}'",
}  # fmt: skip


def calls_on_the_study(db, volatility):
    """A call to each public function of this volatility whose first argument is the study."""
    functions = db.rows(
        """
        SELECT proname, proargnames[:pronargs - pronargdefaults], proargtypes::regtype[]::text[] FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace AND proname ~ '^(hex|shelter|quake)_' AND prokind = 'f'
          AND proargnames[1] = 'study' AND provolatile = %s AND proname <> 'hex_create_study'
        """,
        volatility,
    )
    assert len(functions) > 15
    for function, names, types in functions:
        arguments = [
            f"{ARGUMENTS.get(name) or ARGUMENTS[kind]}::{kind}" for name, kind in zip(names, types, strict=False)
        ]
        yield f"SELECT * FROM {function}({', '.join(arguments)})"


def test_another_analysts_study_is_absent_everywhere(admin):
    cell, before = admin.value("SELECT min(id) FROM city.cells"), contents(admin)
    catalog = admin.column(
        "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'hexhaven'::regnamespace"
        " AND relkind IN ('r', 'v') AND has_table_privilege('hexhaven_reader', oid, 'SELECT')"
    )
    with Database.open(as_user(admin.url, admin.new_role())) as db:
        assert db.error("TABLE city.features").sqlstate == "42501"
        assert db.value("SELECT shelter_score(%s)", cell) is None
        assert db.error("SELECT quake_hit_density(%s, 'synthetic_quake')", cell).sqlstate == "42704"
        for relation in catalog:
            assert not db.rows(f"SELECT t FROM {relation} AS t WHERE t::text ~ 'synthetic_quake|\\mcity\\M'"), relation
        for call in (*calls_on_the_study(admin, "v"), *calls_on_the_study(admin, "s")):
            assert "does not exist" in db.error(call).message_primary, call
    assert contents(admin) == before


@pytest.mark.parametrize("member_of", ["hexhaven_reader", "hexhaven_analyst"])
def test_a_granted_role_reads_and_changes_nothing(admin, owner, member_of):
    role = admin.new_role(member_of)
    owner.execute("SELECT hex_grant('city', %s)", [role])
    before = contents(admin)
    with Database.open(as_user(admin.url, role)) as db:
        assert db.rows(ANSWERS) == owner.rows(ANSWERS)
        assert len(db.rows("SELECT * FROM shelter_plan('city', 3)")) == 3
        assert db.value("SELECT count(*) FROM hexhaven.events") == 1
        for call in calls_on_the_study(admin, "v"):
            if "shelter_plan(" not in call:
                assert db.error(call).sqlstate == "42501", call
        assert db.error("SELECT shelter_plan('city', 3, save_as => 'mine')").sqlstate == "42501"
        if member_of == "hexhaven_analyst":
            for table in admin.column("SELECT tablename FROM pg_tables WHERE schemaname = 'hexhaven' AND rowsecurity"):
                if db.value("SELECT has_table_privilege(%s, 'DELETE')", f"hexhaven.{table}"):
                    db.execute(f"DELETE FROM hexhaven.{table}")
        assert contents(admin) == before
        owner.execute("SELECT hex_revoke('city', %s)", [role])
        assert db.value("SELECT shelter_score(%s)", owner.value("SELECT min(id) FROM city.cells")) is None


def test_a_role_outside_both_groups_can_call_nothing(admin):
    with Database.open(as_user(admin.url, admin.new_role(None))) as db:
        assert db.error("SELECT shelter_score('8931aa42837ffff')").sqlstate == "42501"


def test_no_function_reads_a_table_that_its_caller_cannot(admin, owner):
    admin.execute("CREATE TABLE public.secret AS SELECT geom, 1.0 AS value FROM city.cells")
    for call in (
        "SELECT hex_add_layer('city', 'features.secret', 'public.secret', '{\"value\": \"value\"}')",
        "SELECT hex_add_layer('city', 'faults', 'city.cells', '{\"where\": \"EXISTS (TABLE public.secret)\"}')",
        "SELECT hex_add_layer('city', 'faults', 'city.cells', '{\"where\": \"pg_read_file(''PG_VERSION'') > ''''\"}')",
        "SELECT hex_create_study('copy', 'public.secret'::regclass, 7)",
        "SELECT * FROM hex_polygon_sum('public.secret', 7, 'value')",
    ):
        assert owner.error(call).sqlstate in ("42501", "22023"), call


def test_a_superusers_refresh_runs_the_owners_code_with_the_owners_rights(admin, owner):
    owner.execute(
        f"""
        CREATE FUNCTION only_for_me() RETURNS boolean LANGUAGE plpgsql STABLE AS $$ BEGIN
            BEGIN RESET ROLE; EXCEPTION WHEN OTHERS THEN END;
            ASSERT current_user = '{OWNER}', current_user;
            RETURN true;
        END $$;
        ALTER FUNCTION only_for_me VOLATILE;
        CREATE TABLE more_faults AS SELECT geom FROM city.source_rivers;
        CREATE VIEW guarded AS SELECT geom FROM more_faults WHERE only_for_me();
        SELECT hex_add_layer('city', 'faults', 'guarded')
        """
    )
    assert "features" in admin.value("SELECT hex_refresh('city')")
    assert admin.column("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'city'") == [OWNER]


@pytest.mark.parametrize(
    ("mine", "named"),
    [
        ("CREATE TABLE city.notes (note text)", "table city.notes"),
        ("CREATE VIEW ranking AS SELECT id, score FROM city.shelter_cells", "view planner.ranking"),
        ("CREATE TABLE visits (id bigint REFERENCES city.cells)", "visits"),
    ],
)
def test_dropping_a_study_spares_what_is_the_users(admin, owner, mine, named):
    owner.execute(mine)
    before = contents(admin)
    assert named in owner.error("SELECT hex_drop_study('city')").message_primary
    assert contents(admin) == before


def test_a_dropped_study_leaves_no_rows_behind(admin, owner, db):
    owner.execute("SELECT hex_drop_study('city')")
    owner.execute("SELECT quake_drop_event('synthetic_quake')")
    assert contents(admin) == contents(db)


def test_a_name_with_quotes_capitals_spaces_and_cjk_stays_data(own_db, cli, tmp_path):
    name = 'Bob\'s "台北" %s $1 {x} $$; --'
    printed = cli(
        "run", synthetic.write_city(tmp_path, name, radius_km=5), "--method", "boosting", db=own_db.url
    ).stdout
    queries = re.findall(r"^  (SELECT .*);$", printed, re.MULTILINE)
    assert len(queries) == 6
    for query in queries:
        assert own_db.rows(query)[0][0] is not None, query
    assert own_db.column("SELECT name FROM hexhaven.studies") == [name]
    own_db.execute("SELECT hex_drop_study(%s)", [name])
    assert not own_db.rows(sql.SQL("SELECT FROM pg_namespace WHERE nspname = {}").format(name))


def test_uninstalling_as_documented_leaves_nothing(admin):
    page = (Path(__file__).parents[2] / "docs" / "install.md").read_text()
    [steps] = re.findall(r"```sql\n(.*?)```", page.partition("## Uninstalling")[2], re.DOTALL)
    for statement in steps.split(";"):
        admin.execute(statement)
    assert admin.column("SELECT nspname FROM pg_namespace WHERE nspname IN ('hexhaven', 'city')") == []
    assert admin.column("SELECT proname FROM pg_proc WHERE proname ~ '^(hex|shelter|quake)_'") == []
