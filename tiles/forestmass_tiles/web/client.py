"""HTTP requests, many at a time on one thread: signed, retried, and with a plain cause when they fail."""

import asyncio
import json
import logging
import os
import random
import ssl
import threading
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from email.utils import mktime_tz, parsedate_tz
from functools import cache, lru_cache
from itertools import count
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from aiohttp import ClientResponse
from yarl import URL

from forestmass_tiles.web.access import Access, Denied, Missing, Refused, Unreachable
from forestmass_tiles.web.addresses import web_url

log = logging.getLogger(__name__)
T = TypeVar("T")
CONNECTIONS = 96  # to one host
TIMEOUT_S = 15.0  # without a byte; a POST, which is a catalogue search, gets four times as long
TRIES, TRIES_UNANSWERED = 10, 3  # the second, for the failures in _UNANSWERED
FIRST_BACKOFF_S = 0.1  # it doubles up to 64 times this
MAX_RETRY_AFTER_S = 300  # if a server asks for a longer pause, the run stops
_DOWN_FOR_S = 5  # after a host has failed to answer, other requests to it fail at once for this long
_URLS = 4096  # that are kept parsed and signed
_CONNECT_EVERY_S = 0.001
_RESIGN_EVERY_S = 600  # for an S3 signature, which lasts an hour
_TOKEN_MARGIN_S = 120  # a token is renewed this long before it expires: longer than a request with retries
_AGAIN = "Give the same command again later: it goes on from what is done."
# The cause to report, by the first of these types that an error has. Any other error is a response that broke off.
_UNANSWERED: dict[type[Exception], str] = {
    aiohttp.ClientConnectorCertificateError: (
        "the server's certificate is not trusted. Set SSL_CERT_FILE to a file with its issuer's."
    ),
    aiohttp.ClientProxyConnectionError: "there is no connection to the proxy. Check HTTPS_PROXY.",
    aiohttp.ClientHttpProxyError: "the proxy turns the request down. Check HTTPS_PROXY, and the login in it.",
    aiohttp.ClientConnectorDNSError: "the host's name is not found. Check the address and the network.",
    aiohttp.ClientConnectorError: (
        "the connection is refused, or fails. Check the address and the network, and that the server is up."
    ),
    aiohttp.InvalidURL: "the address is not valid.",
    aiohttp.TooManyRedirects: "the server redirects it without end. It may need a login.",
    TimeoutError: f"the request timed out, as the server does not answer. {_AGAIN}",
}


class Answer(NamedTuple):
    """Bytes of a file, with its whole size. `version` changes with the file, and is empty if the server cannot tell."""

    data: bytes
    size: int
    version: str


@dataclass
class _Host:
    connections: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(CONNECTIONS))
    served: int = 0  # successful requests so far
    resume_at: float = 0  # when its Retry-After pause ends
    down: tuple[float, str] = (0, "")  # until when its requests fail untried, and why


@dataclass
class _Token:
    query: str
    renew_at: float
    is_last_try: bool  # the previous token never worked, so if this one is denied too, no third is asked for
    has_worked: bool = False


class Client:
    """The connections and tokens of one command. Run its coroutines with `start`."""

    def __init__(self) -> None:
        self.fetched = 0  # bytes
        self._hosts: defaultdict[str, _Host] = defaultdict(_Host)
        self._tokens: dict[str, asyncio.Task[_Token]] = {}
        self._route, self._presigned = lru_cache(_URLS)(self._find_route), lru_cache(_URLS)(_presigned)
        self._ssl_context, self._connect_at = cache(_ssl_context), 0.0
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, name="forestmass-web", daemon=True).start()
        self._http = self.start(self._open()).result()

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.close()

    async def _open(self) -> aiohttp.ClientSession:
        (hooks := aiohttp.TraceConfig()).on_connection_create_start.append(self._pace)
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            read_bufsize=4 << 20,
            requote_redirect_url=False,
            trace_configs=[hooks],
        )

    async def _pace(self, *_: object) -> None:
        """Space out new connections: a small server drops a burst of them, and TCP then waits seconds to retry."""
        self._connect_at = max(self._connect_at + _CONNECT_EVERY_S, now := time.monotonic())
        await asyncio.sleep(self._connect_at - now)

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run a coroutine, from any thread."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def close(self) -> None:
        """Drop the requests that are left, and the connections."""

        async def end() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._http.close()

        self.start(end()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def part(self, address: str, access: Access | None, span: tuple[int, int]) -> Answer:
        """A byte range of a file. The range's end is exclusive."""

        async def take(response: ClientResponse) -> Answer:
            stated, _, size = response.headers.get("Content-Range", "").partition("/")
            if not (size.isdigit() and stated == f"bytes {span[0]}-{min(span[1], int(size)) - 1}"):
                raise Refused(
                    address,
                    "the server does not answer range requests. Download the file, and give its path.",
                )
            data = await response.read()
            if len(data) != min(span[1], int(size)) - span[0]:
                raise aiohttp.ClientPayloadError
            self.fetched += len(data)
            return Answer(data, int(size), (mark := _validator(response)) and f"{size} {mark}")

        headers = {"Range": f"bytes={span[0]}-{span[1] - 1}", "Accept-Encoding": "identity"}
        return await self._request(address, access, headers, take)

    async def whole(
        self, address: str, access: Access | None, out: IO[bytes], limit: int, body: Any = None
    ) -> None:
        """Write a file to `out`, resuming if the response breaks off. A `body` is posted as JSON."""
        headers: dict[str, str] = {}

        async def take(response: ClientResponse) -> None:
            if response.status != 206:
                out.truncate(out.seek(0))
            mark = "" if body or "Content-Encoding" in response.headers else _validator(response)
            headers.clear()
            async for chunk in response.content.iter_any():
                self.fetched += out.write(chunk)
                if max(out.tell(), response.content_length or 0) > limit:
                    raise Refused(address, f"it has over {limit >> 20:,} MB, which is past the limit.")
                if mark:
                    headers.update({"Range": f"bytes={out.tell()}-", "If-Range": mark})

        await self._request(address, access, headers, take, body)

    async def signed(self, address: str, access: Access | None) -> str:
        """The URL of a file, with a token or a signature if it needs one."""
        return self._url(address, access, await self._token(access))

    def _url(self, address: str, access: Access | None, token: _Token | None) -> str:
        if access and access.s3 and address.startswith("s3://"):
            return self._presigned(address, access, int(time.time() // _RESIGN_EVERY_S))
        url = web_url(address) or address
        return f"{url}{'&' if '?' in url else '?'}{token.query}" if token else url

    async def _token(self, access: Access | None) -> _Token | None:
        """The token that a file needs, if any. One request for it serves all files, and its failure fails them all."""
        if not (access and (url := access.token_url)):
            return None
        task = self._tokens.get(url)
        if not task or (task.done() and time.time() > task.result().renew_at):
            is_last_try = bool(task and not task.result().has_worked)
            task = self._tokens[url] = asyncio.create_task(self._new_token(url, is_last_try))
        return await asyncio.shield(task)

    async def _new_token(self, url: str, is_last_try: bool) -> _Token:
        try:
            fields = json.loads(await self._request(url, None, {}, ClientResponse.read, takes_slot=False))
            expiry = datetime.fromisoformat(fields["msft:expiry"]).timestamp()
            margin = min(_TOKEN_MARGIN_S, abs(expiry - time.time()) / 2)
            return _Token(fields["token"], expiry - margin, is_last_try)
        except Unreachable as error:
            cause = error.cause
        except (ValueError, KeyError, TypeError):
            cause = "its answer holds no token."
        # A worker's session outlives the run that this ends, and the next one must ask again.
        self._loop.call_later(_DOWN_FOR_S, self._tokens.pop, url)
        raise Unreachable(url, f"{cause} No file can be read without this token. Or try another --catalog.")

    def _find_route(self, url: str) -> tuple[URL, dict[str, str], dict[str, Any]]:
        """The URL without its login, the header that carries that, and the proxy and certificates to use."""
        parts = urlsplit(quote(url, safe="%/:=&?~#+!$,;'@()*[]"))  # what is quoted already stays as it is
        login, _, host = parts.netloc.rpartition("@")
        headers = {"Authorization": f"Basic {b64encode(unquote(login).encode()).decode()}"} if login else {}
        proxy = None if proxy_bypass(host) else getproxies().get(parts.scheme)
        settings = {
            "proxy": proxy if not proxy or "://" in proxy else f"http://{proxy}",
            "ssl": self._ssl_context() if parts.scheme == "https" else True,
        }
        return URL(parts._replace(netloc=host).geturl(), encoded=True), headers, settings

    async def _request(
        self,
        address: str,
        access: Access | None,
        headers: Mapping[str, str],
        take: Callable[[ClientResponse], Awaitable[T]],
        body: Any = None,
        *,
        takes_slot: bool = True,
    ) -> T:
        """Retry a request until it succeeds, and return `take(response)`. `takes_slot` counts it in CONNECTIONS."""
        host, tries = self._hosts[address.partition("://")[2].partition("/")[0]], 0
        silence = TIMEOUT_S * (4 if body else 1)
        timeout = aiohttp.ClientTimeout(connect=TIMEOUT_S, sock_read=silence)
        for attempt in count():
            served, most_tries = host.served, TRIES
            async with host.connections if takes_slot else nullcontext():
                token = await self._token(access)
                while (pause := host.resume_at - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                if time.monotonic() < host.down[0]:  # fail fast, or every file would time out in turn
                    raise Unreachable(address, host.down[1])
                url, login, settings = self._route(self._url(address, access, token))
                settings = settings | {"headers": {**login, **headers}, "json": body, "timeout": timeout}
                try:
                    async with self._http.request("POST" if body else "GET", url, **settings) as response:
                        if response.status < 300:
                            result = await take(response)
                            host.served += 1
                            if token:
                                token.has_worked = True
                            return result
                    failure = _failure_of(address, response, host)
                except (aiohttp.ClientError, TimeoutError) as error:
                    cause = next((text for kind, text in _UNANSWERED.items() if isinstance(error, kind)), "")
                    failure = Unreachable(address, cause or f"the connection keeps being dropped. {_AGAIN}")
                    most_tries = TRIES_UNANSWERED if cause else TRIES
            if isinstance(failure, Denied) and token and (token.has_worked or not token.is_last_try):
                token.renew_at, served = 0, host.served
            elif isinstance(failure, Refused):
                break
            # A try does not count if other requests succeeded meanwhile: the server is only rate-limiting.
            if (tries := tries + (host.served == served)) >= most_tries:
                if most_tries == TRIES_UNANSWERED:
                    host.down = time.monotonic() + _DOWN_FOR_S, failure.cause
                break
            await asyncio.sleep(FIRST_BACKOFF_S * 2 ** min(attempt, 6) * random.uniform(0.5, 1.5))
        raise failure


def _failure_of(address: str, response: ClientResponse, host: _Host) -> Unreachable:
    status = response.status
    if status in (404, 410):
        return Missing(address, f"the server has no such file (HTTP {status}). Check the address.")
    if status == 416:
        return Missing(address, "the file is empty or truncated (HTTP 416).")
    if status in (401, 403):
        why = "The address needs a login, or its signature has expired."
        return Denied(address, f"access is denied (HTTP {status}). {why}")
    if status not in (408, 429) and status < 500:
        return Refused(address, f"the server answers HTTP {status}. Check the address.")
    if (pause := _seconds_until(response.headers.get("Retry-After", ""))) > MAX_RETRY_AFTER_S:
        host.down = time.monotonic() + pause, f"the server asks to be left for {pause:.0f} s. {_AGAIN}"
    elif (resume_at := time.monotonic() + pause) > host.resume_at:
        if pause and resume_at > host.resume_at + 1:
            log.info("%s is busy, and asks to be left for %.0f s", response.url.host, pause)
        host.resume_at = resume_at
    return Unreachable(address, f"the server keeps answering HTTP {status}. {_AGAIN}")


def _seconds_until(retry_after: str) -> float:
    """The header gives seconds or a date.

    >>> _seconds_until("23"), _seconds_until("Wed, 21 Oct 2015 07:28:00 GMT"), _seconds_until("")
    (23.0, 0, 0)
    """
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    return max(mktime_tz(day) - time.time(), 0) if (day := parsedate_tz(retry_after)) else 0


def _validator(response: ClientResponse) -> str:
    return response.headers.get("ETag") or response.headers.get("Last-Modified", "")


def _ssl_context() -> ssl.SSLContext:
    """Trust the system's certificates (or SSL_CERT_FILE) and certifi's, as some Python builds find no others."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _presigned(address: str, access: Access, _period: int) -> str:
    """The HTTP URL of an s3:// address. `_period` is only a cache key, so that the signature is renewed."""
    bucket, _, key = address.removeprefix("s3://").partition("/")
    if access.s3 == "anonymous":
        if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
            return f"{endpoint.rstrip('/')}/{bucket}/{quote(key)}"
        return f"https://{bucket}.s3.{access.region or 'us-east-1'}.amazonaws.com/{quote(key)}"
    if not {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} <= os.environ.keys():
        cause = "the requester pays for it. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        raise Unreachable(f"s3://{bucket}", cause)
    import obstore

    region: dict[str, Any] = {"region": access.region} if access.region else {}
    store = obstore.store.S3Store(bucket, request_payer=True, **region)
    return obstore.sign(store, "GET", key, timedelta(hours=1))
