"""The pixels of any raster, through GDAL. Open files are lent to one thread at a time.

GDAL caches decoded blocks per open file. Lending the most recently used handle lets neighbouring tiles
share those blocks, and another handle is opened only when two threads want one file at once.
"""

import logging
import os
import re
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, TypeVar

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from forestmass_tiles.errors import Damaged, public
from forestmass_tiles.grid import Array
from forestmass_tiles.read.netcdf import open_dataset
from forestmass_tiles.web.access import Access, Unreachable, uses_our_client
from forestmass_tiles.web.remote import RemoteFile
from forestmass_tiles.web.session import session
from forestmass_tiles.web.waiting import interruptibly, results

T = TypeVar("T")
SILENCE_S = 15  # without a byte, after which GDAL gives a request up
MAX_IDLE = 128  # open handles; macOS allows a process 256
_idle_lock = threading.Lock()
_idle: list[tuple[str, DatasetReader]] = []
_file_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
# Such a file is refused with a message of our own.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")


def redacted(text: object) -> str:
    """A message of GDAL's without passwords and query strings, which may also follow a bare file name."""
    return re.sub(r"\?[\w-]+=[^\s'\",]*", "", public(str(text)))


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True


for _module in ("_base", "_env", "_err", "_io"):
    logging.getLogger(f"rasterio.{_module}").addFilter(_without_secrets)


@dataclass(frozen=True, eq=False)
class GdalPixels:
    """The pixels of one file. Windows lie within it, and bands count from 1."""

    name: str
    key: str  # differs between files, and between versions of one
    address: str = field(repr=False)
    access: Access | None = None
    # The file and its sidecars, if they are copied first: some drivers take a failed request for blank pixels.
    copied: tuple[RemoteFile, ...] = ()
    is_striped: bool = False  # threads queue for such a file, as each strip serves a whole row of tiles

    @property
    def is_remote(self) -> bool:
        """Whether reads wait for the network."""
        return "://" in self.address or self.address.startswith(("/vsis3", "/vsigs", "/vsiaz", "/vsicurl"))

    def verify(self) -> None:
        """Refuse a truncated local file, by reading the pixel that is stored last."""
        if not self.is_remote:
            self._read(
                lambda file: file.read(file.count, window=Window(file.width - 1, file.height - 1, 1, 1))
            )

    def read(self, window: Window, bands: Sequence[int], out: Array, wanted: Array | None = None) -> None:
        """Fill `out`, as (band, row, column). Pixels that are not wanted may be zero."""
        if wanted is None or wanted.any():
            self._read(lambda file: file.read(list(bands), window=window, out=out))
        else:
            out[...] = 0

    def mask(self, window: Window) -> Array:
        """Where the file's own mask says that pixels are valid."""
        result: Array = self._read(lambda file: file.read_masks(1, window=window)) > 0
        return result

    def _read(self, function: Callable[[DatasetReader], T]) -> T:
        try:
            return self.use(function)
        except RasterioError as error:
            if self.copied or not self.is_remote:
                raise Damaged(self.name) from error
            cause = redacted(error.__cause__ or error)
        raise Unreachable(self.name, f"the network failed, or the file is damaged ({cause}). Try again.")

    def use(self, function: Callable[[DatasetReader], T]) -> T:
        """Call a function with the open dataset."""
        if self.copied:
            return self._use(function, self._copy())
        if self.is_remote:
            return interruptibly(lambda: self._use_remote(function))
        if self.address.lower().endswith(".vrt"):  # or GDAL remembers an older version of a remote source
            with rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi"):
                return self._use(function, self.address)
        return self._use(function, self.address)

    def _copy(self) -> str:
        """The path of the session's copy. It keeps its name: GDAL takes the position of N22E100.hgt from that."""
        folder = session().copies / sha256(repr(self.copied).encode()).hexdigest()[:24]
        main = public(self.address)
        name = re.sub(r"[^\w.]", "_", main.rpartition("/")[2][-100:], flags=re.ASCII).strip(".") or "raster"
        with _file_locks[str(folder)]:
            if not (done := folder.with_suffix(".done")).exists():
                folder.mkdir(exist_ok=True)
                for file in self.copied:
                    file.copy_to(folder / (name + public(file.address).removeprefix(main)))
                done.touch()
        return str(folder / name)

    def _use_remote(self, function: Callable[[DatasetReader], T]) -> T:
        client, served = session().client, uses_our_client(self.address, self.access)
        for _ in range(3 if served else 1):
            url = results([client.start(client.signed(self.address, self.access))])[0]
            address = f"/vsicurl/{url}" if served else url
            try:
                with rasterio.Env(**_settings(address, has_sidecars=not (self.access or "?" in url))):
                    return self._use(function, address)
            except RasterioError as error:
                failure = RasterioError(redacted(error.__cause__ or error))
            if served:  # a request of our own raises a clearer error, or renews the token
                results([client.start(client.part(self.address, self.access, (0, 1)))])
            close_files(self.key)
        raise failure

    def _use(self, function: Callable[[DatasetReader], T], address: str) -> T:
        with _file_locks[self.key] if self.is_striped else nullcontext():
            with _idle_lock:
                at = next((i for i in reversed(range(len(_idle))) if _idle[i][0] == self.key), None)
                dataset = None if at is None else _idle.pop(at)[1]
            dataset = dataset or open_dataset(address)
            try:
                result = function(dataset)
            except BaseException:
                dataset.close()
                raise
            with _idle_lock:
                _idle.append((self.key, dataset))
                if len(_idle) > MAX_IDLE:
                    _idle.pop(0)[1].close()
        return result


def _settings(address: str, *, has_sidecars: bool) -> dict[str, Any]:
    issuers = os.environ.get("SSL_CERT_FILE")
    return {
        "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE" if has_sidecars else "EMPTY_DIR",
        "GDAL_HTTP_MAX_RETRY": 2,
        "GDAL_HTTP_RETRY_DELAY": 0.2,
        "GDAL_HTTP_CONNECTTIMEOUT": SILENCE_S,
        "GDAL_HTTP_LOW_SPEED_TIME": SILENCE_S,
        "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
        "GDAL_HTTP_MULTIRANGE": "SERIAL",  # of several at once, one that fails gives blank pixels and no error
        "GDAL_NUM_THREADS": 1,  # GDAL's own threads would not have these settings
        "CPL_VSIL_CURL_NON_CACHED": public(address),  # or GDAL remembers a failure, and an older version
        **({"GDAL_CURL_CA_BUNDLE": issuers} if issuers else {}),
    }


def close_files(key: str | None = None) -> None:
    """Close the handles that no thread is reading: those of one file, or all."""
    with _idle_lock:
        for entry in [entry for entry in _idle if key in (None, entry[0])]:
            _idle.remove(entry)
            entry[1].close()
