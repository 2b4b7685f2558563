"""Checks on a sample of a DEM: fill values that are not declared as nodata, and elevations in another unit."""

import numpy as np
from pyproj import CRS

from forestmass.decision import Decision, decide
from forestmass.errors import InputError
from forestmass.notices import warn
from forestmass.predictors.dem import FEATHER, HIGHEST_M, LOWEST_M, METRES, MIN_WALL_M, Dem, trim_feather
from forestmass_tiles.grid import Array, is_geographic
from forestmass_tiles.grid.ground import central_pixel
from forestmass_tiles.read.fill import USUAL_FILLS, grown, is_sure_fill
from forestmass_tiles.read.raster import Raster

CLIFF_M = 150  # a shore is not this high along most of its length, but the edge of a clipped DEM is
# Degrees. The steepest ranges have a median slope of about 40°, and a tenth of their ground over 55°.
MAX_MEDIAN_SLOPE, MAX_TENTH_SLOPE, RARE_MEDIAN_SLOPE = 50, 68, 38
MAX_STATED_SLOPE = 60  # the steepest median that is accepted with --dem-unit, as in a quarry or a gorge
MAX_SUGGESTED_SLOPE = 33  # another unit is suggested only if it gives a median of ordinary mountains
MIN_RIM_PIXELS = 20  # beside nodata: fewer may be one steep shore
MIN_SLOPES = 400  # fewer pixels may be one cliff


def check_dem(dem: Dem, raster: Raster, patches: Array) -> None:
    """Judge one file by `patches` of `Dem.as_stated`, which is (patch, row, column)."""
    if np.isnan(patches).all():
        return
    unit = decide(dem.unit or None, dem.unit_of(raster), "m")
    _check_range(dem, raster, patches, unit.value)
    _check_walls(dem, raster, patches, unit.value)
    if not (dem.fills or dem.all_real):
        _check_rims(raster, patches, unit.value)
    if unit.is_assumed and not is_geographic(raster.grid.crs) and _is_in_feet(raster.grid.crs):
        top = float(np.nanmax(patches))
        raise InputError(
            f"{raster.path}: the DEM's CRS is in feet, and the unit of its elevations is not stated. "
            f"Set --dem-unit ft or --dem-unit m: it reaches {top * METRES['ft']:,.0f} m or {top:,.0f} m."
        )
    _check_slopes(raster, patches, unit)
    unit.assume("rasters.dem_in_metres")


def _is_in_feet(crs: str) -> bool:
    return abs(CRS(crs).axis_info[0].unit_conversion_factor - METRES["ft"]) < 0.001


def _stored(raster: Raster, metres: float, unit: str) -> float:
    """The number that the file holds for an elevation."""
    return (float(metres) / METRES[unit] - raster.offsets[0]) / raster.scales[0]


def _check_range(dem: Dem, raster: Raster, patches: Array, unit: str) -> None:
    values = patches[~np.isnan(patches)]
    wrong = values[(values < LOWEST_M) | (values > HIGHEST_M)]
    if not len(wrong):
        return
    found, counts = np.unique(wrong, return_counts=True)
    stored = np.round(_stored(raster, found[counts.argmax()], unit), 1)
    is_fill = stored in USUAL_FILLS or is_sure_fill(np.array(stored)) or 2 * counts.max() > len(wrong)
    if is_fill or found[-1] < 0:
        fill = stored if is_fill or raster.nodata is None else raster.nodata
        raise InputError(
            f"{raster.path}: the DEM holds {stored:g}, which is no elevation: it looks like fill that is not "
            f"declared as nodata. Set {dem.nodata_flag(f'{fill:g}')}, or --dem-unit if it is not in metres."
        )
    raise InputError(
        f"{raster.path}: the DEM reaches {found[-1]:,.0f} m, higher than any mountain. "
        + _other_units(raster, patches, unit)
    )


def _check_walls(dem: Dem, raster: Raster, patches: Array, unit: str) -> None:
    """Find fill by the cliff around it. The suspects are the minimum, 0, and the commonest flat levels above 0.

    Resampling may have feathered (blended) the edge of low fill. A code such as 254 for water has a sharp one.
    """
    inner = patches[:, 1::2, 1::2]
    is_level = (inner == patches[:, :-1:2, 1::2]) & (inner == patches[:, 1::2, :-1:2]) & (inner > 0)
    flats, counts = np.unique(inner[is_level], return_counts=True)
    low = [x for x in dict.fromkeys([np.nanmin(patches), 0]) if x <= 0 and (patches == x).any()]
    for level in (*low, *flats[np.argsort(-counts, kind="stable")[:2]]):
        if drop := _wall_around(raster, patches, level, FEATHER if level <= 0 else 1):
            fill = f"{_stored(raster, level, unit):g}"
            if not dem.all_real:
                raise InputError(
                    f"{raster.path}: the DEM steps by {drop:,.0f} m straight to {fill}, which looks like fill "
                    f"that is not declared as nodata. Set {dem.nodata_flag(fill)}, "
                    f"or {dem.nodata_flag('nan')} if these are cliffs."
                )
            warn("rasters.dem_cliffs", file=raster.name, drop=drop, value=fill)


def _check_rims(raster: Raster, patches: Array, unit: str) -> None:
    """Find resampling that blended nodata into the pixels beside it: a third of them then lie far too low."""
    void = np.isnan(patches)
    if (
        raster.nodata is None
        or np.isnan(raster.nodata)
        or (rim := grown(void) & ~void).sum() < MIN_RIM_PIXELS
    ):
        return
    trimmed = patches.copy()
    for patch in trimmed:
        trim_feather(patch, raster.nodata * METRES[unit], raster.grid)
    blended = rim & np.isnan(trimmed)
    if blended.sum() > rim.sum() / 3 and np.median(patches[blended]) < 0.9 * np.nanquantile(trimmed, 0.05):
        raise InputError(
            f"{raster.path}: the DEM's edges are blended with its nodata, and fall away as no ground does. "
            f"Set --dem-nodata {raster.nodata:g} to trim them, or --dem-nodata nan if they are cliffs."
        )


def _wall_around(raster: Raster, patches: Array, level: float, reach: int) -> float:
    """The height of the cliff along three quarters of a flat level's edge, within `reach` pixels; or else 0."""
    reached, pixel_m = patches == level, float(central_pixel(raster.grid).height)
    for distance in range(1, reach + 1):
        wider = grown(reached)
        rise = np.abs(patches[wider & ~reached] - level)
        rise, reached = rise[~np.isnan(rise)], wider
        if len(rise) < 4:
            return 0
        if (height := float(np.quantile(rise, 0.25))) > MIN_WALL_M:
            # The most that real ground rises in a pixel: at 50°, or at three times this DEM's median gradient.
            step_m = max(1.2, 3 * np.tan(np.radians(_slopes(raster, patches)[0]))) * pixel_m
            if height > (min(step_m, CLIFF_M) if distance == 1 else distance * step_m):
                return height
    return 0


def _slopes(raster: Raster, patches: Array, factor: float = 1) -> tuple[float, float]:
    """The median slope in degrees of the ground that is not level, and that of its steepest tenth."""
    pixel = central_pixel(raster.grid)
    across = (patches[:, 1:-1:2, 2::2] - patches[:, 1:-1:2, :-2:2]) / (2 * float(pixel.width))
    down = (patches[:, 2::2, 1:-1:2] - patches[:, :-2:2, 1:-1:2]) / (2 * float(pixel.height))
    rise = np.sqrt(across**2 + down**2)
    if 4 * len(rise := rise[rise > 0]) < MIN_SLOPES:
        return 0, 0
    median, tenth = np.degrees(np.arctan(factor * np.quantile(rise, [0.5, 0.9])))
    return median, tenth


def _check_slopes(raster: Raster, patches: Array, unit: Decision[str]) -> None:
    median, tenth = _slopes(raster, patches)
    is_possible = median <= MAX_STATED_SLOPE
    is_too_steep = median > MAX_MEDIAN_SLOPE or tenth > MAX_TENTH_SLOPE
    if not is_possible or (is_too_steep and not unit.is_stated):
        confirm = f" If it is this steep, set --dem-unit {unit.value}." if is_possible else ""
        raise InputError(
            f"{raster.path}: in {unit.value}, half of the DEM's slopes are over {median:.0f}° and a tenth over "
            f"{tenth:.0f}°, steeper than any mountain range. {_other_units(raster, patches, unit.value)}{confirm}"
        )
    if median > RARE_MEDIAN_SLOPE:
        warn("rasters.steep_dem", file=raster.name, median=float(median))


def _other_units(raster: Raster, patches: Array, taken: str) -> str:
    """Advice that names the units in which the terrain is possible."""
    fitting, top = [], float(np.nanmax(patches))
    for unit, size in METRES.items():
        factor = size / METRES[taken]
        median, _ = _slopes(raster, patches, factor)
        if unit != taken and top * factor <= HIGHEST_M and median <= MAX_SUGGESTED_SLOPE:
            fitting.append(
                f"--dem-unit {unit} (x {size:g}: up to {top * factor:,.0f} m, median slope {median:.0f}°)"
            )
    return f"Its unit may be another: set {' or '.join(fitting[:3]) or '--dem-unit'}."
