from benchmarks import calls, calls_sql


def test_every_public_function_and_command_is_timed(db):
    assert calls.missing() | calls_sql.missing(db) == set()
