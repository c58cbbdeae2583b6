"""Checks on the arguments of SQL functions, any of which may be NULL."""

from collections.abc import Collection, Sequence
from typing import Any

from hexhaven.errors import InvalidArgument, suggest


def given(**values: Any) -> None:
    for name, value in values.items():
        if value is None:
            raise InvalidArgument(f"{name} must not be NULL", hint=f"Give {name} a value, or leave it out.")


def choice(name: str, value: str | None, choices: Collection[str]) -> None:
    given(**{name: value})
    if value not in choices:
        raise InvalidArgument(f'"{value}" is not a {name}', hint=suggest(str(value), choices))


def between(name: str, value: float | None, least: float, most: float) -> None:
    given(**{name: value})
    if value is not None and not least <= value <= most:
        raise InvalidArgument(f"{name} is {value}", hint=f"Give a value from {least} to {most}.")


def filled(**arrays: Sequence[Any] | None) -> None:
    """Each array is either NULL, or a flat list of values."""
    for name, array in arrays.items():
        if array is not None and (not array or any(item is None or isinstance(item, list) for item in array)):
            raise InvalidArgument(
                f"{name} must be a list with no NULL in it", hint="Give some values, or leave it out."
            )
