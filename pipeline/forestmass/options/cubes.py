"""An xarray DataArray or Dataset as GeoTIFFs, with the bands' names, days, scales and nodata that it states.

What the values mean is left to the readers of files, which check them. xarray keeps attributes through slicing and
arithmetic, so each is used only as far as it can still be right.
"""

import math
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import xarray
from affine import Affine
from rasterio.windows import Window

from forestmass.errors import InputError

_AXES = {"lon": "x", "longitude": "x", "easting": "x", "lat": "y", "latitude": "y", "northing": "y"}
_UNNAMED = re.compile(r"(band_(data|\d+)|stackstac-.*|__xarray.*)?")
_MANY_BANDS = (
    "imagery",
    "layer",
    "layer_before",
    "layer_after",
    "map",
    "lidar",
)  # options that may have them
_SLACK = 0.01  # pixels, by which coordinates may miss a regular grid
_MIN_WINDOW = 2048  # pixels a side that are computed at once


class _Band(NamedTuple):
    values: Any  # a DataArray of (y, x)
    name: str
    scale: float
    offset: float
    nodata: float | None
    unit: str


def save_cube(key: str, cube: Any, folder: Path, stem: str) -> list[Path]:
    """The files of the option `key`: one, or for imagery one for each step in time."""
    cube = _on_x_and_y(key, cube)
    place = {"crs": _crs(key, cube), "transform": _transform(key, cube)}
    times = [dim for dim in cube.dims if cube[dim].dtype.kind == "M"] if key == "imagery" else []
    steps = [cube.isel({times[0]: at}) for at in range(cube.sizes[times[0]])] if times else [cube]
    paths = []
    for at, step in enumerate(steps):
        bands = [band for array in _arrays(step) for band in _bands(key, array, len(_arrays(step)) > 1)]
        if len(bands) > 1 and key not in _MANY_BANDS:
            raise InputError(
                f"{key}: it has {len(bands)} bands or steps, where one is needed. Choose it by name or with "
                ".sel(), or merge tiles, as with .max('time')."
            )
        name = _dated(step, stem) if key in ("imagery", "map") else stem
        paths.append(folder / str(at) / f"{name}.tif")
        paths[-1].parent.mkdir(parents=True)
        _write(key, _as_sentinel_names(bands) if key == "imagery" else bands, paths[-1], place)
    return paths


def _on_x_and_y(key: str, cube: Any) -> Any:
    """With its axes named x and y, and north at the top."""
    cube = cube.rename({dim: _AXES[name] for dim in cube.dims if (name := str(dim).lower()) in _AXES})
    if not {"x", "y"} <= set(cube.indexes) or not _arrays(cube):
        raise InputError(f"{key}: it has no numbers at coordinates x and y. Name its axes with .rename().")
    if not all(cube.sizes.values()) or min(cube.sizes["x"], cube.sizes["y"]) < 2:
        raise InputError(f"{key}: it is empty or one pixel wide: {dict(cube.sizes)}. Check its selection.")
    return cube.isel(y=slice(None, None, -1)) if cube.y[0] < cube.y[-1] else cube


def _arrays(cube: Any) -> list[Any]:
    arrays = cube.data_vars.values() if isinstance(cube, xarray.Dataset) else [cube]
    return [array for array in arrays if {"x", "y"} <= set(array.dims) and array.dtype.kind in "biuf"]


def _crs(key: str, cube: Any) -> Any:
    if isinstance(cube, xarray.Dataset):  # as xarray opens a NetCDF file, the grid mapping is a variable
        cube = cube.set_coords([name for name, array in cube.items() if not array.dims])
    crs = cube.rio.crs or _arrays(cube)[0].rio.crs
    if not crs and "epsg" not in cube.coords:
        raise InputError(f"{key}: it has no CRS. State it, as in .rio.write_crs('EPSG:4326').")
    return crs or f"EPSG:{int(cube.epsg)}"


def _transform(key: str, cube: Any) -> Affine:
    """From the coordinates, which stay right when it is sliced."""
    axes = []
    for axis in (cube.x.to_numpy(), cube.y.to_numpy()):
        even, step = np.linspace(float(axis[0]), float(axis[-1]), len(axis), retstep=True)
        if not abs(axis - even).max() < _SLACK * abs(step) + np.spacing(abs(axis).max()):
            raise InputError(f"{key}: its x or y is not evenly spaced. Put it on a grid with .interp().")
        axes.append((even[0], step))
    firsts, steps = zip(*axes, strict=True)
    transform = Affine.translation(*firsts) @ Affine.scale(*steps)
    return transform if _gives_corners(key, cube, transform) else transform @ Affine.translation(-0.5, -0.5)


def _gives_corners(key: str, cube: Any, by_coordinates: Affine) -> bool:
    """Whether the coordinates are the pixels' upper left corners, as stackstac's are by default, and not centres."""
    stated = _arrays(cube)[0].attrs.get("transform", cube.attrs.get("transform"))
    if isinstance(stated, Affine):
        within = ~stated @ by_coordinates
        if np.allclose([within.a, within.e], 1):
            return bool(np.allclose([within.c, within.f], np.round([within.c, within.f]), 0, _SLACK))
    if "epsg" in cube.coords and "spatial_ref" not in cube.coords:
        raise InputError(
            f"{key}: its x and y may be the pixels' corners, as stackstac makes them, and no transform of its "
            "attributes says. Stack it with xy_coords='center', and confirm that with .rio.write_crs(EPSG_CODE)."
        )
    return False


def _bands(key: str, array: Any, is_one_of_many: bool) -> Iterator[_Band]:
    """One for each step of the further dimensions, named as a NetCDF file's: `agb_2020-01-01` or `clay_depth5`."""
    further = [dim for dim in array.dims if dim not in ("x", "y")]
    attrs = {} if array.dtype == bool else array.attrs  # a comparison keeps those of what was compared
    for steps in product(*(range(array.sizes[dim]) for dim in further)):
        plane = array.isel(dict(zip(further, steps, strict=True))).transpose("y", "x")
        band = plane.coords["band"].item() if "band" in plane.coords else None
        own = _attributes_of(key, attrs, band)
        is_lone = array.sizes.get("band", 1) == 1
        name = band if isinstance(band, str) else str(array.name or "") * is_lone
        if _UNNAMED.fullmatch(name):
            name = own.get("long_name", "") if is_lone or isinstance(attrs.get("long_name"), tuple) else ""
        labels = [
            _label(plane, dim, at)
            for dim, at in zip(further, steps, strict=True)
            if dim != "band" and array.sizes[dim] > 1
        ]
        if is_one_of_many and not is_lone:
            name, labels = str(array.name), [name or str(steps[further.index("band")] + 1), *labels]
        yield _Band(
            plane,
            "_".join(filter(None, [name, *labels])),
            float(own.get("scales", own.get("scale_factor", 1))),
            float(own.get("offsets", own.get("add_offset", 0))),
            next(
                (float(own[k]) for k in ("_FillValue", "nodata", "missing_value") if own.get(k) is not None),
                None,
            ),
            str(own.get("units", "")),
        )


def _attributes_of(key: str, attrs: dict[str, Any], band: Any) -> dict[str, Any]:
    """Those of one band. rioxarray's list all bands of the file by their numbers, even after some are selected."""
    own = {}
    for name, value in attrs.items():
        if not isinstance(value, tuple):
            own[name] = value
        elif isinstance(band, int) and 0 < band <= len(value):
            own[name] = value[band - 1]
        elif name in ("scales", "offsets"):
            raise InputError(
                f"{key}: its bands differ in their {name}, and have lost their numbers. "
                "Open it with mask_and_scale=True, or scale it and drop those attributes."
            )
    return own


def _label(plane: Any, dim: str, at: int) -> str:
    if dim not in plane.coords:
        return f"{dim}{at}"
    value = plane[dim].to_numpy()
    return (
        str(value)[:10]
        if value.dtype.kind == "M"
        else str(value)
        if value.dtype.kind in "UO"
        else f"{dim}{value}"
    )


def _dated(step: Any, stem: str) -> str:
    """A name that gives the day, and the STAC Item's id if stackstac has kept it: that tells the sensor."""
    lone = {name: value.to_numpy().ravel()[0] for name, value in step.coords.items() if value.size == 1}
    days = [str(value)[:10] for value in lone.values() if isinstance(value, np.datetime64)]
    day = str(lone["time"])[:10] if "time" in lone else "".join(days[:1])
    return re.sub(r"[^\w.-]", "_", "_".join(filter(None, [day, str(lone.get("id", stem))])))


def _as_sentinel_names(bands: list[_Band]) -> list[_Band]:
    """Earth Search calls Sentinel-2's B08 `nir`, and its B8A `nir08`."""
    is_earth_search = {"scl", "swir16"} <= {band.name for band in bands}
    return [band._replace(name="B08") if is_earth_search and band.name == "nir" else band for band in bands]


def _write(key: str, bands: list[_Band], path: Path, place: dict[str, Any]) -> None:
    """The bands in one type and with one nodata, which is NaN if theirs differ."""
    first = bands[0].values
    dtype, nodata = np.result_type(*(band.values.dtype for band in bands), np.uint8), bands[0].nodata
    if dtype.kind == "f" or len({band.nodata for band in bands}) > 1:
        dtype, nodata = np.result_type(dtype, np.float32), math.nan
    profile = {"height": first.sizes["y"], "width": first.sizes["x"], "count": len(bands), "nodata": nodata}
    layout = {"tiled": True, "interleave": "band", "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    with rasterio.open(path, "w", "GTiff", dtype=dtype, **place, **profile, **layout) as file:
        _, file.descriptions, file.scales, file.offsets, _, file.units = zip(*bands, strict=True)
        planes = xarray.Dataset({at: band.values.variable for at, band in enumerate(bands)})
        for rows, cols in product(_spans(first, "y"), _spans(first, "x")):
            computed = planes.isel(y=rows, x=cols).compute()
            for at, band in enumerate(bands):
                values = _checked(key, band, computed[at].to_numpy(), dtype)
                file.write(values, at + 1, Window.from_slices(rows, cols))


def _spans(array: Any, dim: str) -> list[slice]:
    """Runs of whole dask chunks, so that none is computed twice."""
    size, edges = array.sizes[dim], [0]
    for end in np.cumsum(array.chunksizes[dim]) if array.chunks else [*range(0, size, _MIN_WINDOW), size]:
        if end - edges[-1] >= _MIN_WINDOW or end == size:
            edges.append(int(end))
    return list(map(slice, edges, edges[1:]))


def _checked(key: str, band: _Band, values: Any, dtype: Any) -> Any:
    """The values in the file's type. A scale is for whole counts: fractions may have had it applied already."""
    stored = values.astype(dtype)
    if dtype.kind == "f" and band.nodata is not None:
        stored[values == band.nodata] = np.nan
    if (band.scale, band.offset) != (1, 0) and values.dtype.kind == "f" and (stored % 1 > 0).any():
        raise InputError(
            f"{key}: its attributes state a scale of {band.scale:g} and an offset of {band.offset:g}, but its "
            "values are not whole counts, so they may be scaled already. Open it with mask_and_scale=True and do "
            "not scale it yourself; or set its attributes scale_factor and add_offset to 1 and 0 once it is scaled."
        )
    return stored
