"""The files that a VRT refers to: their stamps, also through nested VRTs, and where they lie on it."""

import os
import re
from collections.abc import Iterator
from html import unescape
from urllib.parse import urljoin
from uuid import uuid4
from xml.etree.ElementTree import parse

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.errors import InputError
from forestmass_tiles.grid import around
from forestmass_tiles.web.access import Access
from forestmass_tiles.web.addresses import is_remote, sidecars, stamp, web_url
from forestmass_tiles.web.remote import get_bytes, versions_of

MAX_REMOTE = 200  # sources: a global mosaic has thousands, and asking after each would take minutes
# GDAL's own list of a VRT's files leaves out nested ones, plain URLs and NetCDF variables.
_SOURCE = re.compile(r"<Source(?:Filename|Dataset)([^>]*)>([^<]+)<", re.IGNORECASE)
_VARIABLE = re.compile(r'(?:NETCDF|HDF5):"?(.+?)"?:[^:]+', re.IGNORECASE)


def source_stamps(address: str, access: Access | None) -> list[str]:
    """A stamp for each source. Where they cannot all be had, one random stamp, which never matches."""
    try:
        sources = sorted(_sources(address, access, {address}))
        remote = [source for source in sources if is_remote(source)]
        local = [file for source in sources if not is_remote(source) for file in (source, *sidecars(source))]
        if len(remote) <= MAX_REMOTE:
            return [*map(stamp, local), *versions_of(remote)]
    except (OSError, InputError):  # reading the pixels reports it, if they are needed
        pass
    return [uuid4().hex]


def source_windows(path: str) -> tuple[Window, ...]:
    """The windows of a local VRT beyond which it is blank. Empty if it does not say."""
    sources = [each for each in parse(path).iterfind("VRTRasterBand/*") if each.tag.endswith("Source")]
    places = [place.attrib for each in sources if (place := each.find("DstRect")) is not None]
    boxes = {tuple(float(place[key]) for key in ("xOff", "yOff", "xSize", "ySize")) for place in places}
    return tuple(
        around(np.array([col, col + width]), np.array([row, row + height]))
        for col, row, width, height in sorted(boxes if len(places) == len(sources) else ())
    )


def _sources(address: str, access: Access | None, seen: set[str]) -> Iterator[str]:
    for attributes, text in _SOURCE.findall(get_bytes(address, access).decode(errors="replace")):
        name = unescape(text.strip())
        name = found[1] if (found := _VARIABLE.fullmatch(name)) else name
        if re.search(r"relativeToVRT=.1", attributes, re.IGNORECASE) and not is_remote(name):
            url = web_url(address)
            name = urljoin(url, name) if url else os.path.join(os.path.dirname(address), name)  # noqa: PTH118, PTH120
        name = web_url(name) or (name if is_remote(name) else os.path.realpath(name))
        if name not in seen:
            seen.add(name)
            yield name
            if name.partition("?")[0].lower().endswith(".vrt"):
                yield from _sources(name, None, seen)
