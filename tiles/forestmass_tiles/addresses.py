"""Local paths and remote addresses, and stamps that change when their content does."""

import re
from http.client import HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from uuid import uuid4

from forestmass_tiles.errors import InputError

RASTER_SUFFIXES = (".tif", ".tiff", ".img", ".vrt", ".hgt", ".jp2", ".dat", ".bil", ".bsq", ".asc", ".dt2")


def is_remote(address: str) -> bool:
    """Whether GDAL, and not the file system, resolves this address."""
    return bool(re.match(r"/vsi|[a-z][a-z0-9+]+://", address))


def web_url(address: str) -> str | None:
    """The HTTP URL in an address, if it is one."""
    url = address.removeprefix("/vsicurl/")
    return url if url.startswith(("http://", "https://")) else None


def fetch(url: str, method: str = "GET") -> HTTPResponse:
    """The response to a request for a web address."""
    response: HTTPResponse = urlopen(Request(url, method=method), timeout=60)
    return response


def is_absent(address: str) -> bool:
    """Whether a web server says that it has no such file. Any other fault shows when the file is opened."""
    try:
        if url := web_url(address):
            fetch(url, "HEAD").close()
    except OSError as error:
        return isinstance(error, HTTPError) and error.code == 404
    return False


def stamp(address: str) -> str:
    """Text that differs once the file has changed. Where that cannot be told, it differs every time."""
    if not is_remote(address):
        status = Path(address).stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    if url := web_url(address):
        try:
            with fetch(url, "HEAD") as response:
                if version := response.headers["ETag"] or response.headers["Last-Modified"]:
                    return f"{response.headers['Content-Length']} {version}"
        except OSError:
            pass  # opening the file reports it
    return uuid4().hex


def files_under(address: str) -> list[str]:
    """The address itself or, for a folder, the files in and below it that are not hidden."""
    if is_remote(address):
        return [address]
    path = Path(address).absolute()
    if not path.exists():
        raise InputError(f"{address}: no such file or folder. Check the path.")
    return [str(file) for file in _walk(path)]


def _walk(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for child in sorted(path.iterdir()) if child.name[0] != "." for file in _walk(child)]
