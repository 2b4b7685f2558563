"""What a sample of a DEM shows: fill that it does not declare, and terrain that cannot be in metres."""

import numpy as np
from pyproj import CRS

from forestmass.errors import InputError
from forestmass.notices import assume, warn
from forestmass.predictors.dem import HIGHEST_M, LOWEST_M, METRES, MIN_WALL_M, Dem, trim_feather
from forestmass_tiles.fill import USUAL_FILLS, grown, is_sure_fill
from forestmass_tiles.grid import Array, is_geographic
from forestmass_tiles.ground import central_pixel
from forestmass_tiles.raster import Raster

CLIFF_M = 150  # a shore is not this high along most of its length, but the edge of a clipped DEM is
# Degrees. The steepest ranges have a median slope of about 40°, and a tenth of their ground over 55°.
MAX_MEDIAN_SLOPE, MAX_TENTH_SLOPE, RARE_MEDIAN_SLOPE = 50, 68, 38
MIN_SLOPES = 400  # fewer pixels may be one cliff


def check_dem(dem: Dem, raster: Raster, patches: Array) -> None:
    """Judge one file by `patches` of `Dem.as_stated`, which is (patch, row, column)."""
    if np.isnan(patches).all():
        return
    unit = dem.unit_of(raster)
    _check_range(raster, patches, unit)
    if dem.nodata is None:
        _check_voids(raster, patches, unit)
    if unit is None and not is_geographic(raster.grid.crs) and _is_in_feet(raster.grid.crs):
        raise InputError(
            f"{raster.path}: the DEM's CRS is in feet, and the unit of its elevations is not stated. "
            "Set --dem-unit ft or --dem-unit m."
        )
    if not dem.unit:
        _check_slopes(raster, patches, unit or "m")
    if unit is None:
        assume("rasters.dem_in_metres")


def _is_in_feet(crs: str) -> bool:
    return abs(CRS(crs).axis_info[0].unit_conversion_factor - METRES["ft"]) < 0.001


def _stored(raster: Raster, metres: float, unit: str | None) -> float:
    """The number that the file holds for an elevation."""
    return (float(metres) / METRES[unit or "m"] - raster.offsets[0]) / raster.scales[0]


def _check_range(raster: Raster, patches: Array, unit: str | None) -> None:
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
            f"declared as nodata. Set --dem-nodata {fill:g}, or --dem-unit if it is not in metres."
        )
    raise InputError(
        f"{raster.path}: the DEM reaches {found[-1]:,.0f} m, higher than any mountain. "
        + _other_units(raster, patches, unit or "m")
    )


def _check_voids(raster: Raster, patches: Array, unit: str | None) -> None:
    levels = [
        level for level in dict.fromkeys([np.nanmin(patches), 0]) if level <= 0 and (patches == level).any()
    ]
    if walled := [level for level in levels if _is_walled_in(raster, patches, level)]:
        fill = f"{_stored(raster, walled[0], unit):g}"
        raise InputError(
            f"{raster.path}: the DEM drops from high ground straight to {fill}, which looks like fill that "
            f"is not declared as nodata. Set --dem-nodata {fill}, or --dem-nodata nan if these are sea cliffs."
        )
    void = np.isnan(patches)
    if raster.nodata is None or np.isnan(raster.nodata) or (rim := grown(void) & ~void).sum() < 20:
        return
    trimmed = patches.copy()
    for patch in trimmed:
        trim_feather(patch, raster.nodata * METRES[unit or "m"], raster.grid)
    blended = rim & np.isnan(trimmed)
    if blended.sum() > rim.sum() / 3 and np.median(patches[blended]) < 0.9 * np.nanquantile(trimmed, 0.05):
        raise InputError(
            f"{raster.path}: the DEM's edges are blended with its nodata, and fall away as no ground does. "
            f"Set --dem-nodata {raster.nodata:g} to trim them, or --dem-nodata nan if they are cliffs."
        )


def _is_walled_in(raster: Raster, patches: Array, level: float) -> bool:
    """Whether three quarters of the ground around a level rises like a wall, at once or within a feathered rim."""
    reached, usual_rise = patches == level, np.tan(np.radians(_slopes(raster, patches)[0]))
    step_m = max(1.2, 3 * usual_rise) * float(central_pixel(raster.grid).height)
    for distance in range(1, 9):
        wider = grown(reached)
        rise = patches[wider & ~reached] - level
        rise, reached = rise[~np.isnan(rise)], wider
        if len(rise) < 4:
            return False
        wall_m = max(distance * step_m, MIN_WALL_M)
        if np.quantile(rise, 0.25) > (min(wall_m, CLIFF_M) if distance == 1 else wall_m):
            return True
    return False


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


def _check_slopes(raster: Raster, patches: Array, unit: str) -> None:
    median, tenth = _slopes(raster, patches)
    if median > MAX_MEDIAN_SLOPE or tenth > MAX_TENTH_SLOPE:
        raise InputError(
            f"{raster.path}: half of the DEM's slopes are over {median:.0f}° and a tenth over {tenth:.0f}°, "
            f"steeper than any range. {_other_units(raster, patches, unit)} If it is this steep, set --dem-unit {unit}."
        )
    if median > RARE_MEDIAN_SLOPE:
        warn("rasters.steep_dem", file=raster.name, median=float(median))


def _other_units(raster: Raster, patches: Array, taken: str) -> str:
    """Advice that names the units in which the terrain is possible."""
    fitting, top = [], float(np.nanmax(patches))
    for unit, size in METRES.items():
        factor = size / METRES[taken]
        median, _ = _slopes(raster, patches, factor)
        if unit != taken and top * factor <= HIGHEST_M and median <= 33:
            fitting.append(
                f"--dem-unit {unit} (x {size:g}: up to {top * factor:,.0f} m, median slope {median:.0f}°)"
            )
    return f"Its unit may be another: set {' or '.join(fitting[:3]) or '--dem-unit'}."
