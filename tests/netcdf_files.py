"""Synthetic NetCDF files."""

import numpy as np
from pyproj import CRS
from scipy.io import netcdf_file

from sample_data import landscape


def write_netcdf(path, variables, transform=landscape.ORIGIN, crs=landscape.CRS, days=(), south_first=False):
    """`variables` are (values, attributes) by name. `days` count from 2015-01-01. With no `crs`, it is in degrees."""
    height, width = next(iter(variables.values()))[0].shape[-2:]
    rows = np.s_[::-1] if south_first else np.s_[:]
    axes = {
        "y" if crs else "lat": (transform.f + transform.e * (np.arange(height)[rows] + 0.5), "degrees_north"),
        "x" if crs else "lon": (transform.c + transform.a * (np.arange(width) + 0.5), "degrees_east"),
    }
    with netcdf_file(path, "w") as file:
        for name, (values, unit) in (
            axes | ({"time": (days, "days since 2015-01-01")} if days else {})
        ).items():
            file.createDimension(name, len(values))
            axis = file.createVariable(name, "d", (name,))
            axis[:], axis.units = values, "m" if name in "xy" else unit
        if crs:
            file.createVariable("crs", "i", ()).crs_wkt = CRS(crs).to_wkt("WKT1_GDAL")
        for name, (values, attributes) in variables.items():
            variable = file.createVariable(name, values.dtype, ("time", *axes)[-values.ndim :])
            variable[:] = values[..., rows, :]
            for key, value in (attributes | ({"grid_mapping": "crs"} if crs else {})).items():
                setattr(variable, key, value)
    return path
