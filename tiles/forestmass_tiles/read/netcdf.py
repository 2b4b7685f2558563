"""A NetCDF file as one raster, whose bands are its variables by name. Each step of a further dimension is a band."""

import math
import re
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader

from forestmass_tiles.grid import LONLAT

CRS_ASSUMED = "CRS_ASSUMED"  # a tag of a file that has longitudes and latitudes, and names no datum
_ANY_AXES = "IGNORE_XY_AXIS_NAME_CHECKS"  # xarray's x and y often lack the attributes that GDAL looks for
_SINCE = re.compile(
    r"(day|hour|minute|second|millisecond|microsecond)s? since (\d+)-(\d+)-(\d+)[ T]?([\d:]*)"
)


class _Band(NamedTuple):
    variable: DatasetReader
    number: int
    name: str


def open_dataset(address: str) -> DatasetReader:
    """Any raster as GDAL opens it, but a NetCDF file as a VRT of its variables."""
    dataset = rasterio.open(address)
    if dataset.driver != "netCDF":
        return dataset
    with dataset:
        names = [name for key, name in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    variables = [rasterio.open(name, **{_ANY_AXES: "YES"}) for name in names or [address]]
    try:
        _refuse_truncated(address, variables)
        # Bounds of cells, and other tables, lie on no grid or on a smaller one.
        main = max(variables, key=lambda each: (not each.transform.is_identity, each.width * each.height))
        alike = [each for each in variables if (each.shape, each.transform) == (main.shape, main.transform)]
        return rasterio.open(_vrt([band for each in alike for band in _bands(each)]))
    finally:
        for variable in variables:
            variable.close()


def _refuse_truncated(address: str, variables: list[DatasetReader]) -> None:
    """The classic format is not compressed, and its library reads what is cut off as zeros."""
    size = sum(x.width * x.height * np.dtype(dtype).itemsize for x in variables for dtype in x.dtypes)
    if Path(address).is_file():
        with Path(address).open("rb") as file:
            if file.read(3) == b"CDF" and file.seek(0, 2) < size:
                raise RasterioIOError(f"its variables need {size:,} bytes")


def _bands(variable: DatasetReader) -> list[_Band]:
    """Named `agb` if there is one, or else as `agb_2020-01-01` or `clay_depth5`."""
    tags, bands = variable.tags(), []
    dimensions = re.findall(r"[^{},]+", tags.get("NETCDF_DIM_EXTRA", ""))
    own = [variable.tags(number) for number in variable.indexes]
    steps = [_steps(name, [band[f"NETCDF_DIM_{name}"] for band in own], tags) for name in dimensions]
    for at, band in enumerate(own):
        words = [band["NETCDF_VARNAME"], *(labels[at] for labels in steps if len(set(labels)) > 1)]
        bands.append(_Band(variable, at + 1, "_".join(words)))
    return bands


def _steps(dimension: str, values: list[str], tags: dict[str, str]) -> list[str]:
    """Days, with the time where that is needed to tell them apart; or else the dimension's own values.

    >>> _steps("time", ["0", "366"], {"time#units": "days since 2020-1-1"}), _steps("depth", ["5"], {})
    (['2020-01-01', '2021-01-01'], ['depth5'])
    """
    since = _SINCE.match(tags.get(f"{dimension}#units", ""))
    if since and re.search("standard|gregorian", tags.get(f"{dimension}#calendar", "standard"), re.I):
        with suppress(ValueError, OverflowError):
            year, month, day, hour, minute, second, *_ = map(int, [*re.findall(r"\d+", since[0]), 0, 0, 0])
            start = datetime(year, month, day, hour, minute, second)
            times = [start + timedelta(**{f"{since[1]}s": float(value)}) for value in values]
            by_day = len({time.date() for time in times}) == len(set(times))
            return [f"{time:%Y-%m-%d}" if by_day else f"{time:%Y-%m-%dT%H%M%S}" for time in times]
    return [f"{dimension}{value}" for value in values]


def _is_offset_packed(variable: DatasetReader) -> bool:
    """Whether it is stored as signed integers with an add_offset, so that 0 and -9999 may be real values."""
    return bool(variable.offsets[0]) and variable.dtypes[0].startswith("int")


def _vrt(bands: list[_Band]) -> str:
    """The bands in one type and with one nodata, which is NaN if theirs differ."""
    first, variables = bands[0].variable, {band.variable for band in bands}
    dtype, nodata = np.result_type(*(each.dtypes[0] for each in variables)), first.nodata
    if len({str(each.nodata) for each in variables}) > 1 or any(map(_is_offset_packed, variables)):
        dtype, nodata = np.result_type(dtype, np.float32), math.nan
    root = Element("VRTDataset", rasterXSize=str(first.width), rasterYSize=str(first.height))
    west, south, east, north = first.bounds
    in_degrees = max(abs(west), abs(east)) < 361 and max(abs(south), abs(north)) < 91
    if crs := next((each.crs.to_wkt() for each, *_ in bands if each.crs), None):
        _add(root, SRS=crs)
    elif in_degrees:
        _add(root, SRS=LONLAT)
        SubElement(SubElement(root, "Metadata"), "MDI", key=CRS_ASSUMED).text = "YES"
    _add(root, GeoTransform=",".join(map(repr, first.transform.to_gdal())))
    for variable, number, name in bands:
        band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype.name]])
        _add(band, Description=name, NoDataValue=nodata, UnitType=variable.units[0])
        source = SubElement(band, "ComplexSource")
        SubElement(source, "SourceFilename", shared="0").text = variable.name
        SubElement(SubElement(source, "OpenOptions"), "OOI", key=_ANY_AXES).text = "YES"
        # GDAL ignores a missing_value that stands beside a _FillValue.
        is_shared = str(variable.nodata) == str(nodata)
        _add(source, SourceBand=number)
        _add(source, NODATA=variable.tags(number).get("missing_value") if is_shared else variable.nodata)
        if _is_offset_packed(variable):
            _add(source, ScaleRatio=variable.scales[0], ScaleOffset=variable.offsets[0])
        else:
            _add(band, Scale=variable.scales[0], Offset=variable.offsets[0])
    return tostring(root, "unicode")


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        if value is not None:
            SubElement(parent, tag).text = str(value)
