"""Fetching a URL once, and keeping it."""

import hashlib
import sys
import tempfile
from email.message import Message
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen

from hexhaven import __version__
from hexhaven.errors import BadData, NotFound
from hexhaven.ingest import files

_TIMEOUT_S = 60
_ENDINGS = {
    "text/csv": ".csv",
    "text/tab-separated-values": ".tsv",
    "application/json": ".json",
    "application/geo+json": ".geojson",
    "application/zip": ".zip",
    "image/tiff": ".tif",
}


def fetch(url: str, again: bool = False) -> Path:
    """The local copy of a URL. It is downloaded if there is none, so a study runs again with no network."""
    folder = files.cache_folder("downloads") / hashlib.sha256(url.encode()).hexdigest()[:32]
    copies = list(folder.glob("*"))
    if copies and not again:
        return copies[0]
    print(f"Download {url}", file=sys.stderr)
    request = Request(quote(url, safe="%/:=&?~#+!$,;'@()*[]"), headers={"User-Agent": f"hexhaven/{__version__}"})
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        try:
            with urlopen(request, timeout=_TIMEOUT_S) as reply:
                name = _file_name(url, reply.headers)
                expected = int(reply.headers.get("Content-Length") or 0)
                files.check_size(name, expected)
                with Path(scratch, name).open("wb") as copy:
                    while chunk := reply.read(2**20):
                        copy.write(chunk)
                        files.check_size(name, copy.tell())
                    if copy.tell() < expected:
                        raise HTTPException(f"it stopped after {copy.tell():,} of {expected:,} bytes")
        except (OSError, HTTPException, ValueError) as error:
            raise NotFound(
                f'"{url}" cannot be downloaded', detail=f"{error}.", hint="Check the address, or give a local file."
            ) from None
        folder.mkdir(exist_ok=True)
        for old in copies:
            old.unlink(missing_ok=True)
        return Path(scratch, name).replace(folder / name)


def _file_name(url: str, headers: Message) -> str:
    """The name that tells the format: the server's, or the address's, with an ending from the media type if needed."""
    name = PurePosixPath(headers.get_filename() or unquote(urlsplit(url).path)).name.lstrip(".")[-60:] or "download"
    if headers.get_content_type() == "text/html":
        raise BadData(f'"{url}" is a web page, not a data file', hint="Use the address that its download link has.")
    return name if files.suffix(name) in files.KNOWN else name + _ENDINGS.get(headers.get_content_type(), "")
