"""Mistakes that a user can mend. Each kind has the SQLSTATE that the server reports it with."""

from collections.abc import Iterable
from difflib import get_close_matches

SET_UP_THERE = 'Run "hexhaven setup" on the database server, with --db for this database.'


class HexhavenError(Exception):
    """What went wrong (`message`), what was found (`detail`) and what to do about it (`hint`)."""

    sqlstate = "P0001"

    def __init__(self, message: str, *, detail: str | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail
        self.hint = hint


class InvalidArgument(HexhavenError):
    """An argument, option or key has a value that cannot be used."""

    sqlstate = "22023"


class BadData(HexhavenError):
    """The contents of a file or table cannot be used."""

    sqlstate = "22000"


class NotFound(HexhavenError):
    """The named thing does not exist, or the caller may not read it."""

    sqlstate = "42704"


class AlreadyExists(HexhavenError):
    """The name is taken."""

    sqlstate = "42710"


class NotAllowed(HexhavenError):
    """The caller may read the thing, but not change it."""

    sqlstate = "42501"


class NotReady(HexhavenError):
    """An earlier step has to be done first."""

    sqlstate = "55000"


class InUse(HexhavenError):
    """Something of the user's depends on what would be dropped."""

    sqlstate = "2BP01"


class TooLarge(HexhavenError):
    """The input is past a stated limit."""

    sqlstate = "54000"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the nearest choice, or else lists them."""
    known = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(word.casefold(), known, n=1):
        return f'Did you mean "{known[nearest[0]]}"?'
    return f"Choose from: {', '.join(known.values())}." if known else "There are none yet."
