"""A mapping that is kept compressed, so that tens of thousands of Items and scenes fit in memory."""

import pickle
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any, TypeVar

from isal import isal_zlib

T = TypeVar("T")
UNPACKED = 512  # mappings that are kept ready for use


class Packed(Mapping[str, T]):
    """A read-only copy of a mapping, which pickles as a few bytes. Its repr is a digest of the original's."""

    __slots__ = ("_content", "_digest")

    def __init__(self, content: Mapping[str, T]) -> None:
        self._content = isal_zlib.compress(pickle.dumps(plain := dict(content)))
        self._digest = sha256(repr(plain).encode()).hexdigest()  # equal values may pickle differently

    def __getitem__(self, key: str) -> T:
        value: T = _unpacked(self._content)[key]
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(_unpacked(self._content))

    def __len__(self) -> int:
        return len(_unpacked(self._content))

    def __bool__(self) -> bool:
        return self._digest != _EMPTY

    def __repr__(self) -> str:
        return f"Packed({self._digest})"


_EMPTY = sha256(b"{}").hexdigest()


@lru_cache(maxsize=UNPACKED)
def _unpacked(content: bytes) -> dict[str, Any]:
    found: dict[str, Any] = pickle.loads(isal_zlib.decompress(content))
    return found
