"""Reads a CRS, and refuses one whose datum shift PROJ would silently leave out."""

import math
import re
import warnings
from functools import lru_cache

from pyproj import CRS
from pyproj.crs import BoundCRS
from pyproj.crs.coordinate_operation import ToWGS84Transformation
from pyproj.exceptions import CRSError
from pyproj.transformer import TransformerGroup

from forestmass.errors import InputError
from forestmass.tables.cells import tidy

WGS84 = CRS.from_epsg(4326)
_NAMES = {"wgs84": "EPSG:4326", "cgcs2000": "EPSG:4490"}
# PROJ knows shifts for these in a few oil basins at most, and applies none elsewhere.
_NO_PUBLIC_SHIFT = re.compile(r"xi.?an.?(19)?80|beijing", re.IGNORECASE)
_MAX_TRANSLATION_M = 2000  # real datum shifts are some hundreds of metres
_GRS80_AXES_M = (6378137, 6356752.314)  # those of WGS 84 differ by 0.1 mm
_BOUND = " tied to WGS 84"


def parse_crs(crs: str | int | CRS, source: str) -> CRS:
    """A horizontal CRS from an EPSG code, WKT or a PROJ string. `source` names the file or the flag."""
    if isinstance(crs, str) and len(crs) < 20:
        crs = re.sub(r"^(epsg)?[ :_]*(?=\d+$)", "EPSG:", tidy(crs))
        crs = _NAMES.get(re.sub(r"[ _-]", "", crs), crs)
    try:
        # PROJ also searches by name, and would take any CRS whose name holds "UTM".
        if isinstance(crs, str) and not re.search(r"[:=\[/]", crs):
            raise CRSError(crs)
        parsed = crs if isinstance(crs, CRS) else CRS.from_user_input(crs)
    except CRSError as error:
        raise InputError(
            f"{source}: '{' '.join(str(crs).split())[:60]}' is not a known CRS. "
            "Give an EPSG code, such as EPSG:4326 or EPSG:32647."
        ) from error
    if not (parsed.is_geographic or parsed.is_projected):
        raise InputError(
            f"{source}: the CRS '{parsed.name}' does not place a map on the Earth. "
            "Give a geographic or projected one, such as EPSG:4326 or EPSG:32647."
        )
    return parsed.to_2d() if len(parsed.axis_info) > 2 else parsed


def resolve_crs(crs: str | CRS, source: str, datum_shift: str | None) -> CRS:
    """The CRS, bound to WGS 84 by `datum_shift` if its datum needs a shift that PROJ does not have.

    `datum_shift` is "dx,dy,dz[,rx,ry,rz,ppm]" (metres and arc-seconds, position vector rotation) or "none".
    It moves no other datum, so one value serves all the inputs of a run. Resolve the CRS at both ends of
    a transformation with it: CGCS2000 is then bound too, by a shift of zero.
    """
    parsed = parse_crs(crs, source)
    shift = None if datum_shift is None else _parse_shift(datum_shift)
    base = unbound(parsed)
    if not _lacks_shift(base):
        # PROJ drops a bound shift on the way to a datum that it cannot tie to WGS 84, such as CGCS2000.
        untied = shift and _on_grs80(base) and not parsed.is_bound and not _proj_has_shift(base.to_wkt())
        return _bind(base, [0, 0, 0]) if untied else parsed
    if shift:
        return _bind(base, shift)
    stated = parsed.coordinate_operation if parsed.is_bound else None
    if shift is None and not (stated and any(stated.towgs84)):
        raise InputError(
            f"{source}: the datum of '{base.name}' has no known shift to WGS 84, and without one positions "
            "can be off by 100 m or more. Give the local shift as --datum-shift dx,dy,dz[,rx,ry,rz,ppm], "
            "or accept the error with --datum-shift none."
        )
    return parsed


def _bind(crs: CRS, shift: list[float]) -> CRS:
    # GDAL drops the shift of any datum that it can identify, so the names and codes must go.
    definition = crs.to_json_dict()
    geographic = definition.get("base_crs", definition)
    for part in (definition, geographic, geographic["datum"]):
        part.pop("id", None)
        part["name"] = part["name"].removesuffix(_BOUND) + _BOUND
    base = CRS.from_json_dict(definition)
    return CRS(BoundCRS(base, WGS84, ToWGS84Transformation(base.geodetic_crs, *shift)).to_wkt())


def unbound(crs: CRS) -> CRS:
    """A CRS without the shift that is bound to it."""
    return crs.source_crs if crs.is_bound and crs.source_crs else crs


def _parse_shift(text: str) -> list[float]:
    if tidy(text) == "none":
        return []
    try:
        shift = [float(part) for part in tidy(text).replace(",", " ").split()]
    except ValueError:
        shift = []
    if len(shift) not in (3, 7) or not all(abs(part) < _MAX_TRANSLATION_M for part in shift):
        raise InputError(
            f"--datum-shift: '{text}' is not a shift. Give dx,dy,dz in metres (under {_MAX_TRANSLATION_M}), "
            "then if known rx,ry,rz in arc-seconds and the scale in ppm; or give none."
        )
    return shift


def _on_grs80(crs: CRS) -> bool:
    shape = crs.get_geod()
    return shape is not None and math.dist((shape.a, shape.b), _GRS80_AXES_M) < 0.5


def _lacks_shift(crs: CRS) -> bool:
    ellipsoid, datum = crs.ellipsoid, crs.datum
    if ellipsoid is None or datum is None:
        return False
    # Datums on GRS 80 are Earth-centred to a metre or two, or known to PROJ. A sphere stands for WGS 84.
    if _on_grs80(crs) or ellipsoid.semi_major_metre == ellipsoid.semi_minor_metre:
        return False
    return bool(_NO_PUBLIC_SHIFT.search(datum.name)) or not _proj_has_shift(crs.to_wkt())


@lru_cache
def _proj_has_shift(wkt: str) -> bool:
    with warnings.catch_warnings(action="ignore"):  # PROJ warns that a grid file would be more accurate
        return bool(TransformerGroup(wkt, WGS84, allow_ballpark=False).transformers)
