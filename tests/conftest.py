import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Test workers share the cores with the server, where OpenMP's spinning threads would only be in the way.
os.environ["OMP_NUM_THREADS"] = "1"

pytest.register_assert_rewrite("tests.fixtures")
pytest_plugins = [f"tests.fixtures.{path.stem}" for path in sorted((Path(__file__).parent / "fixtures").glob("*.py"))]

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has the real data, so nothing may be skipped there."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
