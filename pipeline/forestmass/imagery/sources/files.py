"""The files behind `--imagery`: on disk, inside tar bundles, or at a remote address."""

import re
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from glob import escape
from hashlib import sha256
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PurePosixPath

from forestmass.errors import InputError
from forestmass.imagery.sources.products import QUALITY_LABELS, RADSAT, product_of
from forestmass_tiles.addresses import fetch, files_under, is_absent, is_remote, stamp, web_url

BUNDLE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz", ".tar.bz2")
MAX_UNPACKED_BYTES = 20 << 30
MAX_MEMBERS = 10_000
MAX_MTL_BYTES = 1 << 20
MTL = re.compile(r"(?:^|_)MTL\.(txt|xml|json)$", re.IGNORECASE)
_NEEDED = re.compile(rf"(B[1-7]|{'|'.join(QUALITY_LABELS)})\.tiff?$", re.IGNORECASE)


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
    folder, _, name = address.partition("?")[0].rstrip("/").rpartition("/")
    product = product_of(name)
    if "?" in address or not product or not re.fullmatch(rf"{product.id}(_MTL\.\w+|(_SR)?_B\d\.TIF)?", name):
        return [File(name, folder, address, content=_download(address) if MTL.search(name) else None)]
    # Servers do not list their folders, but USGS names are fixed.
    folder = f"{folder}/{name}" if name == product.id else folder
    prefix = "SR_" if product.level.startswith("L2") else ""
    bands = [f"{product.id}_{prefix}B{n}.TIF" for n in (product.sensor.numbers if product.sensor else [1])]
    quality = [f"{product.id}_{x}.TIF" for x in (["QA_PIXEL", RADSAT] if product.collection > 1 else ["BQA"])]
    names = bands + [name for name in quality if not is_absent(f"{folder}/{name}")]
    files = [File(name, folder, f"{folder}/{name}") for name in names]
    mtl = name if MTL.search(name) else f"{product.id}_MTL.txt"
    if web_url(folder) and not is_absent(f"{folder}/{mtl}"):
        files.append(File(mtl, folder, f"{folder}/{mtl}", content=_download(f"{folder}/{mtl}")))
    return files


def _download(address: str) -> bytes:
    with _opened(address) as response:
        return response.read(MAX_MTL_BYTES)


@contextmanager
def _opened(address: str) -> Iterator[HTTPResponse]:
    if not (url := web_url(address)):
        raise InputError(
            f"{address}: bundles and MTL files are read from disk or over HTTP. Download this one."
        )
    try:
        response = fetch(url)
    except OSError as error:
        raise InputError(f"{url}: cannot be fetched ({error}). Check the address.") from error
    with response:
        yield response


def members(bundle: File, scratch: Path) -> list[File]:
    """A bundle's files. A local .tar is read in place; others are unpacked, as they cannot seek."""
    version = stamp(bundle.address)
    try:
        if is_remote(bundle.address):
            with _opened(bundle.address) as response, tarfile.open(fileobj=response, mode="r|*") as archive:
                return list(_members(archive, bundle, version, scratch))
        with Path(bundle.address).open("rb") as file, tarfile.open(fileobj=file) as archive:
            in_place = archive.fileobj is file
            return list(_members(archive, bundle, version, None if in_place else scratch))
    except (tarfile.TarError, EOFError, zlib.error, OSError, HTTPException) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = str(error).splitlines()[0].rstrip(":")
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
    # tarfile takes a cut between two members for the end. Reading on also makes gzip compare its checksum.
    assert archive.fileobj
    rest = archive.fileobj.read(1 << 20)
    if len(rest) < tarfile.BLOCKSIZE or any(rest[: tarfile.BLOCKSIZE]):
        raise EOFError("it has no end mark")
