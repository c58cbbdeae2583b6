"""What happens around every call from SQL into Python."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import plpy

from hexhaven.errors import SET_UP_THERE, HexhavenError, NotReady
from hexhaven.pl import db

_LIBRARIES = ("numba", "onnx", "onnxruntime", "scipy", "sklearn", "torch")

# At Python's own 700, collections add half a second to importing those.
gc.set_threshold(20_000)


@contextmanager
def entered() -> Iterator[None]:
    """Turn a user's mistake into an error with its SQLSTATE, detail and hint."""
    db.restart_progress_clock()
    try:
        yield
    except HexhavenError as error:
        plpy.error(error.message, detail=error.detail or "", hint=error.hint or "", sqlstate=error.sqlstate)
    except ModuleNotFoundError as error:
        plpy.error(
            f'the server lacks the Python package "{error.name}"',
            hint=SET_UP_THERE,
            sqlstate=NotReady.sqlstate,
        )


@contextmanager
def streaming() -> Iterator[None]:
    """The same for a generator, which runs after its doorway has returned. PL/Python would drop its error's detail."""
    with entered():
        try:
            yield
        except HexhavenError as error:
            raise type(error)(f"{error.message}\x1f{error.detail or ''}", hint=error.hint) from None


def missing_libraries() -> list[str]:
    return [name for name in _LIBRARIES if find_spec(name) is None]
