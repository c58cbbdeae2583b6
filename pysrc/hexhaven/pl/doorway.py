"""What happens around every call from SQL into Python."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager

import plpy

from hexhaven.errors import HexhavenError
from hexhaven.pl import db
from hexhaven.resources import PACKAGE


@contextmanager
def entered() -> Iterator[None]:
    """Turn a user's mistake into an error with its SQLSTATE, detail and hint."""
    db.restart_progress_clock()
    try:
        yield
    except HexhavenError as error:
        plpy.error(error.message, detail=error.detail or "", hint=error.hint or "", sqlstate=error.sqlstate)


def compile_kernels() -> None:
    """Fill Numba's cache, so that no user's query waits for it. Kernels have signatures, and compile on import."""
    for path in sorted(PACKAGE.rglob("*.py")):
        if "\nfrom numba import" in path.read_text():
            importlib.import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
