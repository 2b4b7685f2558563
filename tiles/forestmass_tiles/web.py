"""Requests to web servers and object stores: signed, retried, and with a plain cause when they fail."""

import json
import os
import re
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

from forestmass_tiles.addresses import is_remote, public, web_url
from forestmass_tiles.crew import in_background, results, standing_by
from forestmass_tiles.errors import InputError

if TYPE_CHECKING:
    from obstore import GetResult
    from obstore.store import HTTPStore, S3Store

Result = TypeVar("Result")
TIMEOUT_S = 15.0  # of silence
RETRIES = 10
FIRST_BACKOFF_S = 0.1
MAX_WHOLE_BYTES = 512 << 20
_TOKEN_MARGIN_S = 120  # longer than one request with its retries
_DOWN_FOR_S = 5
_BUSY_BACKOFFS = 150  # obstore's waits are random, and may add up to little


@dataclass(frozen=True)
class Access:
    """How an address is reached.

    `token_url` gives Planetary Computer's expiring tokens. `s3` says who pays for an s3:// address.
    """

    token_url: str | None = None
    s3: Literal["anonymous", "requester-pays"] | None = None
    region: str | None = None


class Unreachable(InputError):
    """A request that failed for good."""

    def __init__(self, address: str, cause: str) -> None:
        super().__init__(public(address), cause)
        self.cause = cause

    def __str__(self) -> str:
        return "{}: cannot be fetched: {}".format(*self.args)


class Missing(Unreachable):
    """The server has no such file."""


class Denied(Unreachable):
    """The server wants a login or another token."""


class _Cut(Unreachable):
    """The answer broke off."""


class _Busy(Unreachable):
    """The server answers 429 or 5xx."""


class _Down(Unreachable):
    """The server does not answer at all."""


_AGAIN = "Give the same command again later: it goes on from what is done."
_CAUSES: tuple[tuple[str, type[Unreachable], str], ...] = (
    (r"status code: (404|410)", Missing, "the server has no such file (HTTP {}). Check the address."),
    (
        r"status code: (40[13])",
        Denied,
        "access is denied (HTTP {}). The address needs a login, or its signature has expired.",
    ),
    (
        r"RangeNotSupported|NotPartial",
        Unreachable,
        "the server does not answer range requests. Download the file, and give its path.",
    ),
    (r"status code: (416)", Unreachable, "the file is empty or truncated (HTTP {})."),
    (r"status code: (429|5\d\d)", _Busy, "the server keeps answering HTTP {}. " + _AGAIN),
    (r"status code: (\d+[ \w]*)", Unreachable, "the server answers HTTP {}. Check the address."),
    (r"ConnectionRefused", _Down, "the connection is refused. Check the address, and that the server is up."),
    (r"dns error", _Down, "the host's name is not found. Check the address and the network."),
    (r"TimedOut|kind: Timeout", _Down, "the request timed out, as the server does not answer. " + _AGAIN),
    (
        r"InvalidCertificate",
        _Down,
        "the server's certificate is not trusted. Set SSL_CERT_FILE to its issuer's.",
    ),
    (r"kind: Connect\b", _Down, "there is no connection to the server. Check the network and any proxy."),
    (
        r"kind: (Interrupted|Request|Decode)|IncompleteRead|Error (429|5..)",
        _Cut,
        "the connection keeps being dropped. " + _AGAIN,
    ),
)


def _explained(address: str, error: Exception) -> Unreachable:
    """obstore's errors differ only in their text, which also holds the signed address."""
    for pattern, kind, cause in _CAUSES:
        if found := re.search(pattern, str(error)):
            return kind(address, cause.format(*found.groups()))
    return Unreachable(address, f"{public(str(error).splitlines()[0])}. Check the address.")


def is_served(address: str, access: Access | None) -> bool:
    """Whether this module reaches the address. GDAL reaches other remote ones, with the user's own settings."""
    return bool(web_url(address) or (address.startswith("s3://") and access and access.s3))


@lru_cache(maxsize=256)
def _store(root: str, access: Access | None, timeout_s: float) -> "HTTPStore | S3Store":
    from obstore.store import HTTPStore, S3Store

    silence, first = timedelta(seconds=timeout_s), timedelta(seconds=FIRST_BACKOFF_S)
    backoff = {"init_backoff": first, "max_backoff": 50 * first, "base": 3}
    settings: dict[str, Any] = {
        "client_options": {
            "allow_http": True,
            "connect_timeout": silence,
            "read_timeout": silence,
            "timeout": "1d",
        },
        "retry_config": {"max_retries": RETRIES, "retry_timeout": 2.5 * silence, "backoff": backoff},
    }
    if not (access and root.startswith("s3://")):
        if login := urlsplit(root).netloc.rpartition("@")[0]:
            basic = b64encode(unquote(login).encode()).decode()
            settings["client_options"]["default_headers"] = {"Authorization": f"Basic {basic}"}
        return HTTPStore(root.replace(f"//{login}@", "//"), **settings)
    if access.s3 == "anonymous":
        settings["skip_signature"] = True
    elif "AWS_ACCESS_KEY_ID" in os.environ:
        settings["request_payer"] = True
    else:
        raise Denied(root, "the requester pays for it. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if access.region:
        settings["region"] = access.region
    return S3Store.from_url(root, **settings)


def _locate(url: str, access: Access | None) -> tuple["HTTPStore | S3Store", str]:
    parts = urlsplit(url)
    if parts.scheme == "s3":
        return _store(f"s3://{parts.netloc}", access, TIMEOUT_S), parts.path[1:]
    if not re.fullmatch(r"(/[\w-][\w.-]*)+", parts.path):  # obstore would spell this path in another way
        return _store(url, None, TIMEOUT_S), ""
    # A store keeps its connections, so files of one server share one.
    return _store(parts._replace(path="").geturl(), None, TIMEOUT_S), parts.path[1:]


class _Token(NamedTuple):
    query: str
    renew_at: float


_tokens: dict[str, _Token] = {}
_renewing = threading.RLock()
_down: dict[str, tuple[float, str]] = {}  # by host: when it was found down, and how
_answered: dict[str, float] = {}  # by host: when it last served a request


def signed(address: str, access: Access | None, refused: str = "") -> str:
    """The address with a token, if it needs one. `refused` is a signed address whose token no longer serves."""
    url = web_url(address) or address
    if not (access and access.token_url):
        return url
    with _renewing:
        token = _tokens.get(access.token_url)
        if not token or time.time() > token.renew_at or refused.endswith(token.query):
            token = _tokens[access.token_url] = _new_token(access.token_url)
    return f"{url}{'&' if '?' in url else '?'}{token.query}"


def _new_token(url: str) -> _Token:
    answer = _request(url, None, None, _whole)
    try:
        fields = json.loads(answer)
        expiry = datetime.fromisoformat(fields["msft:expiry"]).timestamp()
        return _Token(fields["token"], expiry - min(_TOKEN_MARGIN_S, abs(expiry - time.time()) / 2))
    except (ValueError, KeyError, TypeError):
        raise Unreachable(url, "its answer is no token. Check --catalog.") from None


def _request(
    address: str, access: Access | None, span: tuple[int, int] | None, take: Callable[["GetResult"], Result]
) -> Result:
    """obstore retries what fails before the answer. Here, a refused token, a busy server and a cut get more tries."""
    from http.client import HTTPException

    from obstore.exceptions import BaseError

    host, refused = address.partition("://")[2].partition("/")[0], ""
    begun = time.monotonic()
    for _ in range(RETRIES):
        if host in _down and time.monotonic() < _down[host][0] + _DOWN_FOR_S:
            raise _Down(address, _down[host][1])  # or each of a thousand files would wait in its turn
        url = signed(address, access, refused)
        try:
            result = take(_get(url, access, span))
            _answered[host] = time.monotonic()
            return result
        except InputError:
            raise
        except (BaseError, OSError, ValueError, HTTPException) as error:
            failure = _explained(address, error)
        if isinstance(failure, Denied) and access and access.token_url:
            refused = url
        elif isinstance(failure, _Busy):  # a server that serves our other requests is only rationing them
            if time.monotonic() > max(begun, _answered.get(host, 0)) + _BUSY_BACKOFFS * FIRST_BACKOFF_S:
                break
        elif not isinstance(failure, _Cut):
            break
    if isinstance(failure, _Down):
        _down[host] = time.monotonic(), failure.cause
    raise failure


def _get(url: str, access: Access | None, span: tuple[int, int] | None) -> Any:
    from obstore.exceptions import GenericError

    store, path = _locate(url, access)
    try:
        return store.get(path, options={"range": span} if span else None)
    except GenericError as error:
        if span or "Content-Length Header missing" not in str(error):
            raise
    return _Unmeasured(url)


class _Unmeasured:
    """An answer that does not state its length, as those of many APIs. obstore refuses them."""

    def __init__(self, url: str) -> None:
        from urllib.request import urlopen

        self._response = urlopen(url, timeout=TIMEOUT_S)
        self.meta = {"size": 0}

    def stream(self, size: int) -> Iterator[bytes]:
        with self._response as response:
            yield from iter(lambda: response.read(size), b"")


def forget_failures() -> None:
    """Give servers that were down another chance."""
    _down.clear()


class Answer(NamedTuple):
    """Bytes of a file, with its whole size. `version` changes with the file, and is empty if the server cannot tell."""

    data: memoryview
    size: int
    version: str


def _whole(response: "GetResult") -> bytes:
    data = bytearray()
    for chunk in response.stream(1 << 20):
        data += chunk
        if max(len(data), response.meta["size"]) > MAX_WHOLE_BYTES:
            raise ValueError(f"it has over {MAX_WHOLE_BYTES >> 20} MB, which is past the limit for metadata")
    return bytes(data)


def request(address: str, access: Access | None, span: tuple[int, int]) -> Answer:
    """A file's bytes from a start to before an end. Ctrl-C does not end this call."""

    def take(response: "GetResult") -> Answer:
        meta = response.meta
        version = meta["e_tag"] or meta["last_modified"].timestamp()
        return Answer(
            memoryview(response.bytes()), meta["size"], f"{meta['size']} {version}" if version else ""
        )

    return _request(address, access, span, take)


def _refuse_unserved(address: str, access: Access | None) -> None:
    """Files that are no rasters cannot be left to GDAL."""
    if not is_served(address, access):
        raise InputError(f"{public(address)}: such a file is read from disk or over HTTP. Download this one.")


def get_bytes(address: str, access: Access | None = None) -> bytes:
    """The whole of a small file, local or remote."""
    if not is_remote(address):
        return Path(address).read_bytes()
    _refuse_unserved(address, access)
    with standing_by():
        data: bytes = results([in_background(_request, address, access, None, _whole)])[0]
    return data


class _Stream(RawIOBase):
    def __init__(self, address: str, chunks: Iterator[bytes]) -> None:
        self._address, self._chunks, self._rest = address, chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        from obstore.exceptions import BaseError

        try:
            self._rest = self._rest or memoryview(results([in_background(next, self._chunks, b"")])[0])
        except (BaseError, OSError) as error:
            raise _explained(self._address, error) from None
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


@contextmanager
def stream(address: str, access: Access | None = None) -> Iterator[BinaryIO]:
    """A large remote file, to be read once from its start."""
    _refuse_unserved(address, access)
    chunks = results([in_background(_request, address, access, None, lambda got: got.stream(1 << 20))])[0]
    with BufferedReader(_Stream(address, chunks)) as file:
        yield file
