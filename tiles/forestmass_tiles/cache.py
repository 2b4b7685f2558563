"""Fetched bytes on disk, up to a size.

Each address has a folder, and each answer is one file in it, named for the version and the range that it holds.
Files appear whole and never change, so processes share a cache without locks. Any of them may vanish at any time.
"""

import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from forestmass_tiles.errors import InputError

DEFAULT_GB = 10.0
Span = tuple[int, int]  # the first byte, and the one after the last
_PIECE = re.compile(
    r"(?:\w*\.)?([0-9a-f]{24})-(\d+)-(\d+)(\.[\w.]*)?"
)  # copies and partial files have a suffix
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


@dataclass
class Cache:
    """One process's use of a cache. It removes nothing but files with its own names in its own folder."""

    settings: CacheSettings
    written: int = 0
    _written_at_trim: int = 0
    _made: set[Path] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._root = (self.settings.folder or default_folder()) / "ranges"
        self.limit = self.settings.size_gb * 1e9

    def knows(self, name: str) -> bool:
        """Whether some version of a file has been here."""
        return (self._root / _digest(name)).is_dir()

    def shelf(self, name: str, version: str) -> str:
        """The start of the paths of a file's pieces."""
        return str(self._root / _digest(name) / _digest(version))

    def spans(self, shelf: str) -> list[Span]:
        """The pieces on a shelf."""
        found = _pieces(Path(shelf).parent)
        return [
            (int(piece[2]), int(piece[3])) for piece in found if shelf.endswith(piece[1]) and not piece[4]
        ]

    def copy_path(self, shelf: str, name: str, size: int) -> Path:
        """Where a whole file is kept. GDAL goes by the start and the end of some names, such as N22E100.hgt."""
        stem, *_, suffix = re.sub(r"[^\w.]", "", f"{name}.{name}", flags=re.ASCII).split(".")
        return Path(shelf).with_name(f"{stem[:20]}.{Path(shelf).name}-0-{size}.{suffix[:8] or 'bin'}")

    def put(self, shelf: str, start: int, data: memoryview) -> None:
        """Keep a piece."""
        self.write(Path(f"{shelf}-{start}-{start + len(data)}"), [data])

    def write(self, path: Path, chunks: Iterable[memoryview]) -> None:
        """Make a file of the cache, whole or not at all."""
        partial = Path(f"{path}.{uuid4().hex}")
        if self.written - self._written_at_trim > _HEADROOM * self.limit:
            self.trim()
        try:
            if path.parent not in self._made:
                self._root.mkdir(0o700, parents=True, exist_ok=True)  # the files may have needed a login
                path.parent.mkdir(exist_ok=True)
                self._made.add(path.parent)
            with partial.open("wb") as file:
                for chunk in chunks:
                    file.write(chunk)
                    with self._lock:
                        self.written += len(chunk)
            # Another process may have trimmed the file away or, on Windows, be reading its twin.
            with suppress(FileNotFoundError, PermissionError):
                partial.replace(path)
        except FileNotFoundError:  # someone has emptied the cache
            self._made.discard(path.parent)
        except OSError as error:
            raise InputError(
                f"{self._root.parent}: the cache cannot be written ({error.strerror}). "
                "Give --cache another folder, or a smaller --cache-gb."
            ) from None

    def get(self, shelf: str, piece: Span, span: Span) -> bytes | None:
        """A part of a piece, unless the piece is gone or cut short."""
        try:
            with open(f"{shelf}-{piece[0]}-{piece[1]}", "rb", buffering=0) as file:  # noqa: PTH123
                file.seek(span[0] - piece[0])
                data = file.read(span[1] - span[0])
        except OSError:
            return None
        return data if len(data) == span[1] - span[0] else None

    def touch(self, shelf: str, piece: Span) -> None:
        """Mark a piece as used, so that others leave the cache before it."""
        with suppress(OSError):
            os.utime(f"{shelf}-{piece[0]}-{piece[1]}")

    def drop(self, shelf: str, piece: Span) -> None:
        """Remove a piece."""
        with suppress(OSError):
            Path(f"{shelf}-{piece[0]}-{piece[1]}").unlink()

    def trim(self) -> None:
        """Remove the pieces that were used longest ago, if this process has added any and the cache is full."""
        with self._lock:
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
