"""A size-limited cache of fetched bytes, on disk.

Each address has a folder. Each response is one file in it, a piece, named for the remote file's version, the byte range
and its CRC-32. As the name fixes the content, processes share a cache without locks. A piece may vanish at any time.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from isal.isal_zlib import crc32

from forestmass_tiles.errors import InputError

DEFAULT_GB = 10.0
ByteRange = tuple[int, int]  # the first byte, and the one after the last
# The version, the range and the checksum. A file with no checksum is never read, and only trimmed.
_PIECE = re.compile(r".*([0-9a-f]{24})-(\d+)-(\d+)(?:-([0-9a-f]{8})|.*)")
_HEADROOM = 0.1  # the share of the limit that may be written between two trims


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:24]


def default_folder() -> Path:
    """FORESTMASS_CACHE, or the user's folder for caches."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("FORESTMASS_CACHE") or user_cache_path("forestmass", appauthor=False))


@dataclass(frozen=True)
class CacheSettings:
    """Where the cache lies, and how large it may be."""

    folder: Path | None = None
    size_gb: float = DEFAULT_GB


class Piece(NamedTuple):
    """A file of the cache, the first byte that it holds, and its checksum."""

    path: str
    start: int
    crc: int


@dataclass
class Cache:
    """One command's use of a cache, which one thread writes. It removes nothing but files with its own names."""

    settings: CacheSettings
    written: int = 0
    _written_at_trim: int = 0

    def __post_init__(self) -> None:
        self._root = (self.settings.folder or default_folder()) / "ranges"
        self.limit = self.settings.size_gb * 1e9

    def knows(self, name: str) -> bool:
        """Whether some version of a file has been here."""
        return (self._root / _digest(name)).is_dir()

    def prefix(self, name: str, version: str) -> str:
        """The prefix that the paths of all the pieces of one version of a file share."""
        return str(self._root / _digest(name) / _digest(version))

    def pieces(self, prefix: str) -> dict[ByteRange, Piece]:
        """The pieces whose paths have this prefix, by their ranges."""
        folder = Path(prefix).parent
        return {
            (int(found[2]), int(found[3])): Piece(str(folder / found[0]), int(found[2]), int(found[4], 16))
            for found in _pieces(folder)
            if found[4] and prefix.endswith(found[1])
        }

    def put(self, prefix: str, start: int, data: bytes) -> Piece:
        """Keep a piece."""
        crc, folder = crc32(data), Path(prefix).parent
        piece = Piece(f"{prefix}-{start}-{start + len(data)}-{crc:08x}", start, crc)
        if self.written - self._written_at_trim > _HEADROOM * self.limit:
            self.trim()
        try:
            if not folder.is_dir():
                self._root.mkdir(0o700, parents=True, exist_ok=True)  # the files may have needed a login
                folder.mkdir(exist_ok=True)
            self.written += Path(piece.path).write_bytes(data)
        except FileNotFoundError:  # someone is emptying the cache
            pass
        except OSError as error:
            raise InputError(
                f"{self._root.parent}: the cache cannot be written ({error.strerror}). "
                "Give --cache another folder, or a smaller --cache-gb."
            ) from None
        return piece

    def is_undamaged(self, piece: Piece) -> bool:
        """Whether a piece is as it was written. It is also marked as recently used, for `trim`."""
        try:
            os.utime(piece.path)
            return crc32(Path(piece.path).read_bytes()) == piece.crc
        except OSError:
            return False

    def get(self, piece: Piece, span: ByteRange) -> bytes | None:
        """A part of a piece, unless the piece is gone or cut short."""
        try:
            with open(piece.path, "rb", buffering=0) as file:  # noqa: PTH123
                file.seek(span[0] - piece.start)
                data = file.read(span[1] - span[0])
        except OSError:
            return None
        return data if len(data) == span[1] - span[0] else None

    def drop(self, piece: Piece) -> None:
        """Remove a piece."""
        with suppress(OSError):
            Path(piece.path).unlink()

    def trim(self) -> None:
        """Remove the pieces that were used longest ago, if this process has added any and the cache is full."""
        if self.written == self._written_at_trim:
            return
        self._written_at_trim = self.written
        pieces = [
            (folder, piece[0], int(piece[3]) - int(piece[2]))
            for folder in self._root.glob("[0-9a-f]" * 24)
            for piece in _pieces(folder)
        ]
        excess = sum(size for *_, size in pieces) - (1 - _HEADROOM) * self.limit
        if excess <= 0:
            return
        for _, path, size in sorted(
            (_used(folder / name), folder / name, size) for folder, name, size in pieces
        ):
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()  # if that was its last piece, or every trim would list it again
            if (excess := excess - size) <= 0:
                break


def _pieces(folder: Path) -> list[re.Match[str]]:
    try:
        return [found for name in os.listdir(folder) if (found := _PIECE.fullmatch(name))]  # noqa: PTH208
    except OSError:
        return []


def _used(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0
