"""`InputError` and its kinds. Their messages never show an address's password or query string."""

import re

_PASSWORD, _QUERY = re.compile(r"(://)[^/?\s]*@"), re.compile(r"(://[^?\n]*)\?[^\s'\"]+(?<![:,])")


def public(text: str) -> str:
    """An address, or a text that holds some, without their passwords and queries.

    >>> public("https://me:secret@example.org/b4.tif?sig=secret")
    'https://example.org/b4.tif'
    >>> public("https://example.org/b4.tif?sig=a:b: it is gone")
    'https://example.org/b4.tif: it is gone'
    """
    return _QUERY.sub(r"\1", _PASSWORD.sub(r"\1", text))


class InputError(ValueError):
    """Something that the user can fix. The message names the file, the cause and the fix."""

    def __init__(self, *parts: object) -> None:
        super().__init__(*(public(part) if isinstance(part, str) else part for part in parts))


class Absent(InputError):
    """A local raster that is not there."""


class Damaged(InputError):
    """A raster that cannot be decoded. Its arguments are the file and, for a header, what GDAL says of it."""

    def __str__(self) -> str:
        if self.args[1:]:
            return (
                f"{self.args[0]}: not a raster that can be read, or truncated ({self.args[1]}). "
                "Unzip it if it is an archive, or else check or download the file again."
            )
        return (
            f"{self.args[0]}: its pixels cannot be read, so the file is truncated or damaged. "
            "Download or copy it again."
        )
