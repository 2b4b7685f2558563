"""How a remote address is reached, and the ways in which that fails."""

from dataclasses import dataclass
from typing import Literal

from forestmass_tiles.errors import InputError
from forestmass_tiles.web.addresses import web_url


@dataclass(frozen=True)
class Access:
    """How to reach a file that a STAC catalogue lists. An address that the user names has no `Access`.

    `token_url` gives Planetary Computer's expiring tokens. `s3` says who pays for an s3:// address.
    """

    token_url: str | None = None
    s3: Literal["anonymous", "requester-pays"] | None = None
    region: str | None = None


def uses_our_client(address: str, access: Access | None) -> bool:
    """Whether our HTTP client fetches the address. GDAL fetches other remote ones, with the user's settings."""
    return bool(web_url(address) or (address.startswith("s3://") and access and access.s3))


class Unreachable(InputError):
    """A request that failed after all its tries."""

    def __init__(self, address: str, cause: str) -> None:
        super().__init__(address, cause)
        self.cause = cause

    def __str__(self) -> str:
        return "{}: cannot be fetched: {}".format(*self.args)


class Refused(Unreachable):
    """The server's answer is final, so another try would not help."""


class Missing(Refused):
    """The server has no such file, or an empty one."""


class Denied(Refused):
    """The server wants a login or another token."""
