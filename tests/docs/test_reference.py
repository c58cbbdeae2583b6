"""The SQL reference, and the comments that it is made of."""

from scripts import write_sql_reference


def test_reference_is_current(db):
    assert write_sql_reference.PAGE.read_text() == write_sql_reference.page(db), (
        "Run: python scripts/write_sql_reference.py"
    )


def test_reference_has_every_public_function(db):
    page = write_sql_reference.PAGE.read_text()
    assert [name for name in db.column("SELECT name FROM hexhaven._functions") if f"### {name}\n" not in page] == []


def test_every_public_function_and_catalog_relation_has_a_comment(db):
    bare = db.column(
        """
        SELECT id::oid::regprocedure::text FROM hexhaven._functions WHERE obj_description(id::oid, 'pg_proc') IS NULL
        UNION ALL SELECT relname FROM pg_class
        WHERE relnamespace = 'hexhaven'::regnamespace AND relkind IN ('r', 'v') AND relname !~ '^_'
          AND obj_description(oid, 'pg_class') IS NULL
        """
    )
    assert bare == []
