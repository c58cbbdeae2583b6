import importlib
import pkgutil

import benchmarks
from benchmarks import calls, calls_sql


def test_every_public_function_and_command_is_timed(db):
    assert calls.missing() | calls_sql.missing(db) == set()


def test_every_benchmark_still_finds_what_it_imports():
    names = {module.name for module in pkgutil.iter_modules(benchmarks.__path__)} - {"__main__"}
    assert "taipei_script" in names
    for name in names:
        importlib.import_module(f"benchmarks.{name}")
