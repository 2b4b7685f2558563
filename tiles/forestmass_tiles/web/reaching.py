"""The first requests for a remote raster: its start, and the files that may lie beside it."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from forestmass_tiles.web.access import Access, Denied, Refused, is_served
from forestmass_tiles.web.remote import RemoteFile, connect
from forestmass_tiles.web.session import Session, session
from forestmass_tiles.web.waiting import receive


class Reached(NamedTuple):
    """A remote file, and the sidecars that change what it means."""

    file: RemoteFile
    aux_xml: RemoteFile | None = None
    msk: RemoteFile | None = None


def open_ahead(files: Iterable[tuple[str, Access | None]]) -> None:
    """Start fetching the headers of remote files, all at once. `open_raster` reports what fails."""
    current = session()
    for address, access in files:
        if (address, access) not in current.opening and is_served(address, access):
            current.opening[address, access] = current.client.start(_reach(current, address, access))


def reach(address: str, access: Access | None) -> Reached | None:
    """None for a file on disk, and for one that only GDAL can reach."""
    if not is_served(address, access):
        return None
    current = session()
    begun = current.opening.pop((address, access), None) or current.client.start(
        _reach(current, address, access)
    )
    try:
        if not begun.done():
            receive({}, [begun])
        found: Reached = begun.result()
    except Denied:
        if access and (access.token_url or access.s3):
            raise
        return None  # GDAL may have a login, from .netrc or its own settings
    return found


async def _reach(current: Session, address: str, access: Access | None) -> Reached:
    """A catalogue lists all of its files, so nothing is looked for beside those."""

    async def beside(suffix: str) -> RemoteFile | None:
        path, mark, query = address.partition("?")
        with suppress(Refused):  # a store that may not be listed denies what it does not have
            return await connect(current, path + suffix + mark + query, None)
        return None

    if access:
        return Reached(await connect(current, address, access))
    looks = asyncio.gather(beside(".aux.xml"), beside(".msk"), return_exceptions=True)
    file, sidecars = await connect(current, address, None), list[RemoteFile | None]()
    for found in await looks:
        if isinstance(found, BaseException):  # a file that may be there cannot be done without
            raise found
        # Some servers give the file itself for any path that starts like it.
        sidecars.append(found if found and found.size != file.size else None)
    return Reached(file, *sidecars)
