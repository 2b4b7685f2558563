"""A file server on loopback that behaves, and misbehaves, as an object store and its catalogue do."""

import json
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from secrets import token_hex
from ssl import SSLError
from urllib.parse import parse_qs, unquote, urlsplit

API = "/api/stac/v1"


@dataclass
class Files:
    """The server's settings, which a test may change while it runs, and its counts.

    Faults meet only the paths that match `only`. With `token_uses`, files need the query that `/token/ANY` gives, as
    on Planetary Computer, and get 403 once that token has served so many requests. With `items` it is a STAC API
    too, and with `tls` a proxy that answers for every host itself.
    """

    folder: Path
    url: str = ""
    delay: float = 0  # seconds before each answer
    mbit_s: float = 0  # the speed of a link that all answers share
    fail_every: int = 0  # one request in so many gets the next of `statuses`
    fail_first: int = 0  # and so do the first so many
    retry_after: object = None
    statuses: tuple = (429, 500, 503)
    stall_every: int = 0  # ... is never answered
    drop_every: int = 0  # ... is cut off halfway
    at_once: int = 0  # requests beyond so many get 429
    only: str = ""
    ranges: bool = True
    validators: bool = True  # whether answers have an ETag
    lengths: bool = True  # whether whole files come with a Content-Length
    password: str = ""  # the Authorization header that is needed
    token_uses: int = 0
    token_seconds: float = 3600  # the life that a token declares
    containers: bool = False  # whether a path starts with one, which its token must be for
    items: list = field(default_factory=list)
    page: int = 5
    filters: bool = False  # whether a search heeds its box and its dates
    stops_at: int | None = None  # a search's pages end silently after so many Items
    counts: bool = False  # whether pages state numberMatched
    searches: list = field(default_factory=list)  # the bodies that were posted
    tls: object = None
    requests: int = 0
    bytes: int = 0
    most_at_once: int = 0
    log: list = field(default_factory=list)  # (method, path, status, first byte, count of bytes)
    tokens: dict = field(default_factory=dict)  # how often each was used

    @property
    def token_url(self):
        return f"{self.url}/token/collection"

    def reset(self):
        self.requests = self.bytes = self.most_at_once = 0
        self.log.clear()


def _matches(item, search):
    (west, south, east, north), box = item["bbox"], search["bbox"]
    first, last = search.get("datetime", "0/9").split("/")
    is_near = west <= box[2] and east >= box[0] and south <= box[3] and north >= box[1]
    return is_near and first <= item["properties"]["datetime"] <= last


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        files, server, url = self.server.files, self.server, urlsplit(self.path)
        with server.lock:
            files.requests += 1
            server.waiting += 1
            files.most_at_once = max(files.most_at_once, server.waiting)
            crowded = 0 < files.at_once < server.waiting
            server.exposed += (exposed := bool(re.search(files.only, url.path)))
            turn = server.exposed
        time.sleep(0 if crowded else files.delay)
        with server.lock:
            server.waiting -= 1
        fail, stall, drop = (
            exposed and every and turn % every == 0
            for every in (files.fail_every, files.stall_every, files.drop_every)
        )
        *container, name = unquote(url.path).lstrip("/").split("/", files.containers)
        path, secret = files.folder / name, parse_qs(url.query).get("sig", [""])[0]
        if stall:
            server.closing.wait()
            self.close_connection = True
        elif crowded:
            self.answer(429)
        elif fail or (exposed and turn <= files.fail_first):
            status = files.statuses[turn // (files.fail_every or 1) % len(files.statuses)]
            self.answer(status, headers=files.retry_after and {"Retry-After": files.retry_after})
        elif "/token/" in url.path:
            self.answer(200, self.new_token(url.path.rpartition("/")[2]))
        elif files.items and url.path.rstrip("/") == API:
            links = [{"rel": "search", "href": self.own("search"), "type": "application/geo+json"}]
            classes = [f"https://api.stacspec.org/v1.0.0/{part}" for part in ("core", "item-search")]
            about = {"type": "Catalog", "id": "mock", "stac_version": "1.0.0", "description": ""}
            self.answer(200, json.dumps(about | {"conformsTo": classes, "links": links}).encode())
        elif files.token_uses and not (secret.endswith("".join(container)) and self.spend(secret)):
            self.answer(403)
        elif self.headers.get("Authorization", "") != files.password and files.password:
            self.answer(401, headers={"WWW-Authenticate": 'Basic realm="files"'})
        elif not path.is_file():
            self.answer(404)
        else:
            self.send_file(path, drop)

    do_HEAD = do_GET

    def do_POST(self):
        """A search. As on Planetary Computer, the next page's link carries a token."""
        body, files = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.files
        found = [item for item in files.items if item["collection"] in body["collections"]]
        files.searches.append(body)
        found = [item for item in found if not files.filters or _matches(item, body)]
        counted, found = {"numberMatched": len(found)} if files.counts else {}, found[: files.stops_at]
        end = (start := int(body.get("token", 0))) + min(body["limit"], files.page)
        more = {
            "rel": "next",
            "method": "POST",
            "href": self.own("search"),
            "body": body | {"token": str(end)},
        }
        page = {
            "type": "FeatureCollection",
            "features": found[start:end],
            "links": [more] * (end < len(found)),
        }
        self.answer(200, json.dumps(page | counted).encode())

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.request = self.server.files.tls.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def own(self, path):
        return f"{'https' if self.server.files.tls else 'http'}://{self.headers['Host']}{API}/{path}"

    def new_token(self, container):
        files, secret = self.server.files, f"SECRET{token_hex(8)}{container}"
        files.tokens[secret] = 0
        expiry = f"{datetime.now(UTC) + timedelta(seconds=files.token_seconds):%Y-%m-%dT%H:%M:%SZ}"
        return json.dumps({"msft:expiry": expiry, "token": f"sp=rl&sig={secret}"}).encode()

    def spend(self, secret):
        files = self.server.files
        with self.server.lock:
            if valid := files.tokens.get(secret, files.token_uses) < files.token_uses:
                files.tokens[secret] += 1
        return valid

    def send_file(self, path, drop):
        files, status = self.server.files, path.stat()
        headers = {"ETag": f'"{status.st_mtime_ns}"'} if files.validators else {}
        span = files.ranges and re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, last = (int(span[1]), int(span[2] or status.st_size)) if span else (0, status.st_size)
        with path.open("rb") as file:
            file.seek(start)
            body = file.read(last - start + 1)
        if span:
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{status.st_size}"
        if files.ranges:
            headers["Accept-Ranges"] = "bytes"
        self.answer((206 if body else 416) if span else 200, body, headers, start, drop)

    def answer(self, status, body=b"", headers=None, start=0, drop=False):
        files = self.server.files
        sent = b"" if self.command == "HEAD" else body[: len(body) // 2] if drop else body
        with self.server.lock:
            files.bytes += len(sent)
            files.log.append((self.command, urlsplit(self.path).path, status, start, len(sent)))
        self.send_response(status)
        length = {"Content-Length": len(body)} if files.lengths or status != 200 else {"Connection": "close"}
        for name, value in (length | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        step = 1 << 18 if files.mbit_s else len(sent) + 1
        for at in range(0, len(sent), step):
            if files.mbit_s:
                with self.server.lock:
                    seconds = min(step, len(sent) - at) / files.mbit_s / 125_000
                    due = self.server.link_free_at = max(self.server.link_free_at, time.monotonic()) + seconds
                time.sleep(max(due - time.monotonic(), 0))
            self.wfile.write(memoryview(sent)[at : at + step])
        self.close_connection |= bool(drop)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.lock, self.closing = files, threading.Lock(), threading.Event()
        self.waiting = self.exposed = self.link_free_at = 0

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError | SSLError):  # clients may hang up
            super().handle_error(request, client_address)


@contextmanager
def serving(folder, **settings):
    """Serves a folder at `.url`. The settings are the fields of `Files`."""
    files = Files(Path(folder), **settings)
    with _Server(files) as server:
        files.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield files
        finally:
            server.closing.set()
            server.shutdown()


@contextmanager
def serving_apart(folder):
    """Yields the URL of a folder that another process serves: GDAL makes some requests while it holds the GIL."""
    script = "import sys, servers\nwith servers.serving(sys.argv[1]) as s: print(s.url, flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", script, str(folder)]
    with subprocess.Popen(
        command, cwd=Path(__file__).parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        yield server.stdout.readline().strip()
