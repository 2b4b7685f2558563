"""Local paths and remote addresses, and stamps: strings that change when a file does."""

import os
import re
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from forestmass_tiles.errors import InputError, public
from forestmass_tiles.written import input_files

NETCDF_SUFFIXES = (".nc", ".nc4")
RASTER_SUFFIXES = (
    ".tif",
    ".tiff",
    ".img",
    ".vrt",
    ".hgt",
    ".jp2",
    ".dat",
    ".bil",
    ".bsq",
    ".asc",
    ".dt2",
    *NETCDF_SUFFIXES,
)
# For each provider's signature parameter, all the query parameters that change when a URL is signed again.
_SIGNING = {
    "sig": "sig|sv|ss|srt|sp|se|st|spr|sip|sr|si|sdd|ses|sk(oid|tid|t|e|s|v)|s(ao|uo|c)id",  # Azure
    "x-amz-signature": "x-amz-(signature|algorithm|credential|date|expires|signedheaders|security-token)",
    "x-goog-signature": "x-goog-(signature|algorithm|credential|date|expires|signedheaders)",
    "signature": "signature|expires|policy|key-pair-id|awsaccesskeyid|ossaccesskeyid|googleaccessid",
}


def is_remote(address: str) -> bool:
    """Whether this is an address that the file system does not resolve."""
    return bool(re.match(r"/vsi|[a-z][a-z0-9+]+://", address))


def web_url(address: str) -> str | None:
    """The HTTP URL in an address, if it is one."""
    url = address.removeprefix("/vsicurl/")
    return url if url.startswith(("http://", "https://")) else None


def identity(address: str) -> str:
    """The address without its secrets, and a hash of those query parameters that may select the file.

    >>> identity("https://example.org/b4.tif?se=2030&sig=secret"), identity("https://example.org/get?id=4")
    ('https://example.org/b4.tif', 'https://example.org/get#...')
    """
    parts = address.partition("?")[2].split("&") if "://" in address else []
    keys = [part.partition("=")[0].lower() for part in parts]
    signing = "|".join(_SIGNING[key] for key in keys if key in _SIGNING)
    choice = "&".join(part for part, key in zip(parts, keys, strict=True) if not re.fullmatch(signing, key))
    return public(address) + (f"#{sha256(choice.encode()).hexdigest()[:12]}" if choice else "")


def cache_key(address: str) -> str:
    """The identity of a remote file for one user: a server may give two of them different files."""
    user = re.match(r"[^?]*?://([^/?:]*)[^/?]*@", address)
    return identity(address) + (f" {sha256(user[1].encode()).hexdigest()[:12]}" if user else "")


def stamp(address: str) -> str:
    """A local file's size and times. For a remote address it is random, so that it never matches."""
    if is_remote(address):
        return uuid4().hex
    status = Path(address).stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def sidecars(path: str) -> list[str]:
    """The files beside a local raster that change what it means."""
    stem = os.path.splitext(path)[0]  # noqa: PTH122
    names = f"{path}.aux.xml", f"{path}.msk", f"{path}.MSK", f"{path}.aux", f"{stem}.aux"
    return list(filter(os.path.exists, names))


def split_band(address: str) -> tuple[str, str | None]:
    """The file or folder of PATH:BAND, or of GDAL's NETCDF:"PATH":BAND, and the band if one is named.

    >>> split_band("https://example.org/cci.nc:agb"), split_band("https://example.org:8080/dem.tif")
    (('https://example.org/cci.nc', 'agb'), ('https://example.org:8080/dem.tif', None))
    """
    path, _, band = re.sub(r'(?i)NETCDF:|"', "", address).rpartition(":")
    if is_remote(path):
        return (path, band) if path.lower().endswith(RASTER_SUFFIXES) else (address, None)
    return (path, band) if os.path.exists(path) and not os.path.exists(address) else (address, None)  # noqa: PTH110


def files_under(address: str) -> list[str]:
    """The address itself or, for a folder, the files in and below it that are not hidden."""
    if is_remote(address):
        return [address]
    path = Path(address).absolute()
    if not path.exists():
        raise InputError(f"{address}: no such file or folder. Check the path.")
    return [str(file) for file in (input_files(path) if path.is_dir() else [path])]
