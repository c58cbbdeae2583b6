"""Fetching from a feed's server, and from no other."""

import time
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from hexhaven import __version__
from hexhaven.errors import HexhavenError, InvalidArgument
from hexhaven.quake.shaking import untrusted


class Unanswered(HexhavenError):
    """The server gave no usable reply. `status` is its HTTP status, if it got that far."""

    status: int | None = None


class _SameServer(HTTPRedirectHandler):
    def redirect_request(self, request: Request, *reply: Any) -> Request | None:
        same = urlsplit(reply[-1])[:2] == urlsplit(request.full_url)[:2]
        return super().redirect_request(request, *reply) if same else None


@dataclass(frozen=True)
class Feed:
    url: str
    timeout_s: float

    def __post_init__(self) -> None:
        if not self.url.lower().startswith(("http://", "https://")):
            raise InvalidArgument(f'the feed "{self.url}" is not an http or https address')

    def get(self, link: str = "", most_bytes: int = untrusted.MOST_DOCUMENT_BYTES) -> bytes:
        """The feed, or what it links to. Only a link's path and query are used, so a reply cannot send us elsewhere,
        and a mirror needs no rewriting."""
        url, deadline = link or self.url, time.monotonic() + self.timeout_s
        try:
            scheme, server, *_ = urlsplit(self.url)
            url = urlsplit(urljoin(self.url, link))._replace(scheme=scheme, netloc=server).geturl()
            request = Request(url, headers={"User-Agent": f"hexhaven/{__version__}"})
            with build_opener(_SameServer).open(request, timeout=self.timeout_s) as reply:
                content = bytearray()
                while chunk := reply.read1(untrusted.MEGABYTE):
                    content += chunk
                    untrusted.check_length(url, len(content) + (reply.length or 0), most_bytes)
                    # A large map may take longer, for as long as it keeps coming at 100 kB a second.
                    if time.monotonic() > deadline + len(content) / 100_000:
                        raise TimeoutError("timed out")
                if reply.length:
                    raise HTTPException("the reply was cut short")
                return bytes(content)
        except (OSError, HTTPException, ValueError) as error:
            problem = Unanswered(f"cannot fetch {url}: {error}")
            if isinstance(error, HTTPError):
                problem.status = error.code
                error.close()
            raise problem from None
