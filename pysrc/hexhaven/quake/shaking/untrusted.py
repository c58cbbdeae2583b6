"""Opening XML, JSON and zip files that come from anywhere."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import orjson
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from hexhaven.errors import BadData, TooLarge

MEGABYTE = 1 << 20
MOST_BYTES = 256 * MEGABYTE  # of a ShakeMap, packed or unpacked
MOST_DOCUMENT_BYTES = 16 * MEGABYTE
_MOST_ELEMENTS = 200_000
_DEEPEST = 32
_MOST_MEMBERS = 200


def check_length(what: str, length: int, most: int) -> None:
    if length > most:
        raise TooLarge(
            f"{what} is larger than the limit of {most // MEGABYTE} MB", hint="Check that it is the right file."
        )


def xml(what: str, content: bytes) -> Element:
    """The root element, with namespaces taken off the names of elements and attributes."""
    check_length(what, len(content), MOST_DOCUMENT_BYTES)
    depth = 0
    try:
        for count, (event, element) in enumerate(iterparse(io.BytesIO(content), ("start", "end"), forbid_dtd=True)):
            depth += 1 if event == "start" else -1
            if depth > _DEEPEST or count > 2 * _MOST_ELEMENTS:
                raise TooLarge(f"{what} has over {_MOST_ELEMENTS:,} elements, or nests over {_DEEPEST} deep")
            if event == "end":
                element.tag = element.tag.rpartition("}")[2]
                element.attrib = {name.rpartition("}")[2]: value for name, value in element.items()}
    except DefusedXmlException:
        raise BadData(f"{what} has a DOCTYPE", hint="Entities and external references are not allowed.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise BadData(f"{what} is not well-formed XML", detail=str(error), hint="Was it cut short?") from None
    return element


def json(what: str, content: bytes) -> Any:
    check_length(what, len(content), MOST_DOCUMENT_BYTES)
    try:
        return orjson.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise BadData(f"{what} is not valid JSON", detail=str(error), hint="Was it cut short?") from None


def is_zip(content: bytes) -> bool:
    return content.startswith(b"PK")


class Archive:
    """A zip file's members by their bare, lower-case names. Nothing is ever written to disk."""

    def __init__(self, content: bytes) -> None:
        # Counted in the raw bytes, because ZipFile makes an object of every entry before it can be asked.
        if content.count(b"PK\x01\x02") > _MOST_MEMBERS:
            raise TooLarge(f"the zip file has more than {_MOST_MEMBERS} members", hint="Pack only the ShakeMap.")
        with _unpacking():
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        members = [member for member in self._zip.infolist() if not member.filename.endswith("/")]
        named = [(member.filename.rpartition("/")[2].lower(), member) for member in members]
        named = [(name, member) for name, member in named if not name.startswith(".")]
        self._members = dict(named)
        if len(self._members) < len(named):
            raise BadData("the zip file holds two files of one name", hint="Pack one ShakeMap only.")
        self.names = list(self._members)
        self._unpacked = 0

    def read(self, name: str) -> bytes:
        if (member := self._members.get(name)) is None:
            raise BadData(f"the zip file lacks {name}", detail=f"It holds: {', '.join(self.names)[:500]}.")
        self._unpacked += member.file_size
        check_length("what the zip file unpacks to", self._unpacked, MOST_BYTES)
        # Only deflate stops at the size that is asked for: bzip2 and LZMA would unpack a lying member whole.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadData(f"{name} is packed by an unusual method", hint="Pack it with deflate, the default.")
        with _unpacking(), self._zip.open(member) as file:
            return file.read(member.file_size)


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError) as error:
        raise BadData("the zip file is damaged or encrypted", detail=str(error)[:200], hint="Fetch it again.") from None
