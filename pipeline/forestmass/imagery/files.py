"""The files behind `--imagery`: on disk, inside tar bundles, or at a remote address."""

import re
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from glob import escape
from hashlib import sha256
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError

from forestmass.errors import InputError
from forestmass.imagery.products import QUALITY, RADSAT, SENSORS, product_of
from forestmass_tiles.addresses import fetch, files_under, is_remote, stamp, web_url

BUNDLE_SUFFIXES = (".tar", ".tar.gz", ".tgz")
MAX_UNPACKED_BYTES = 20 << 30
MAX_MEMBERS = 10_000
MAX_MTL_BYTES = 1 << 20
MTL = re.compile(r"(?:^|_)MTL\.(txt|xml|json)$", re.IGNORECASE)
_NEEDED = re.compile(rf"(B[1-7]|{'|'.join([*QUALITY, RADSAT])})\.tiff?$", re.IGNORECASE)


@dataclass(frozen=True)
class File:
    """`address` is what GDAL opens. A member of a bundle has the bundle's stamp, and an MTL its content."""

    name: str
    folder: str
    address: str
    stamp: str | None = None
    content: bytes | None = None

    def read(self) -> bytes:
        """The bytes of a metadata file."""
        if self.content is not None:
            return self.content
        with Path(self.address).open("rb") as file:
            return file.read(MAX_MTL_BYTES)


def list_files(address: str) -> list[File]:
    """The files at an address. An MTL, or a remote product's folder or band, brings the product's others."""
    if is_remote(address):
        return _remote(address)
    paths = [Path(file) for file in files_under(address)]
    if Path(address).is_file() and (found := MTL.search(paths[0].name)):
        paths = sorted(paths[0].parent.glob(f"{escape(paths[0].name[: found.start()])}*"))
    return [File(path.name, str(path.parent), str(path)) for path in paths]


def _remote(address: str) -> list[File]:
    folder, _, name = address.rstrip("/").rpartition("/")
    product = product_of(name)
    if not product or not re.fullmatch(rf"{product.id}(_MTL\.\w+|(_SR)?_B\d\.TIF)?", name):
        return [File(name.partition("?")[0], folder, address)]
    # Servers do not list their folders, but USGS names are fixed.
    folder = f"{folder}/{name}" if name == product.id else folder
    prefix = "SR_" if product.level.startswith("L2") else ""
    numbers = SENSORS[product.satellite].numbers if product.satellite in SENSORS else ()
    layers = [f"{prefix}B{n}" for n in numbers] + (
        ["BQA"] if product.collection == 1 else ["QA_PIXEL", RADSAT]
    )
    files = [File(f"{product.id}_{x}.TIF", folder, f"{folder}/{product.id}_{x}.TIF") for x in layers]
    mtl = name if MTL.search(name) else f"{product.id}_MTL.txt"
    if url := web_url(f"{folder}/{mtl}"):
        try:
            with fetch(url) as response:
                files.append(File(mtl, folder, url, content=response.read(MAX_MTL_BYTES)))
        except OSError as error:
            if not (isinstance(error, HTTPError) and error.code == 404):
                raise InputError(f"{url}: cannot be fetched ({error}). Check the address.") from error
    return files


def members(bundle: File, scratch: Path) -> list[File]:
    """A bundle's files. A local .tar is read in place; others are unpacked, as they cannot seek."""
    version = stamp(bundle.address)
    try:
        if url := web_url(bundle.address):
            with fetch(url) as response, tarfile.open(fileobj=response, mode="r|*") as archive:
                return list(_members(archive, bundle, version, scratch))
        with Path(bundle.address).open("rb") as file, tarfile.open(fileobj=file) as archive:
            in_place = archive.fileobj is file
            found = list(_members(archive, bundle, version, None if in_place else scratch))
            if in_place and Path(bundle.address).stat().st_size < archive.offset + tarfile.BLOCKSIZE:
                raise EOFError("it has no end mark")
            return found
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        if isinstance(error, OSError) and error.errno and not url:
            raise
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{bundle.address}: the bundle is truncated or damaged ({cause}). Download it again."
        ) from error


def _members(archive: tarfile.TarFile, bundle: File, version: str, scratch: Path | None) -> Iterator[File]:
    size = 0
    for index, member in enumerate(archive):
        size += member.size
        if index > MAX_MEMBERS or (scratch and size > MAX_UNPACKED_BYTES):
            raise InputError(
                f"{bundle.address}: the bundle unpacks to over {MAX_UNPACKED_BYTES >> 30} GB or "
                f"{MAX_MEMBERS} files, which is past the limit. Unpack the scenes that you need."
            )
        inside = PurePosixPath(member.name)
        name, folder = inside.name, f"{bundle.address}/{inside.parent}"
        source = archive.extractfile(member) if member.isfile() and not name.startswith(".") else None
        if source and MTL.search(name):
            yield File(name, folder, f"{folder}/{name}", version, source.read(MAX_MTL_BYTES))
        elif source and _NEEDED.search(name):
            address = f"/vsisubfile/{member.offset_data}_{member.size},{bundle.address}"
            if scratch:
                # The name on disk is ours, so no member can steer where it is written.
                target = scratch / f"{sha256(f'{folder}/{name}'.encode()).hexdigest()[:20]}.tif"
                scratch.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 20)
                address = str(target.absolute())
            yield File(name, folder, address, version)
