"""Bytes from web servers and object stores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from forestmass_tiles.addresses import fetch, web_url


@dataclass(frozen=True)
class Access:
    """How an address is reached.

    `token_url` gives Planetary Computer's expiring tokens. `s3` says who pays for an s3:// address.
    """

    token_url: str | None = None
    s3: Literal["anonymous", "requester-pays"] | None = None
    region: str | None = None


def get_bytes(address: str, access: Access | None = None) -> bytes:
    """The whole of a small file, local or remote."""
    if url := web_url(address):
        with fetch(url) as response:
            return response.read()
    return Path(address).read_bytes()
