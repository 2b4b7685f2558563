"""Reading a run's outputs with other tools than ours."""

import json

import numpy as np
import pandas as pd
import rasterio
from pyproj import Proj


def band(path, index=1):
    """NaN for nodata."""
    with rasterio.open(path) as file:
        return file.read(index, masked=True).astype(float).filled(np.nan)


def ground_ha(path):
    """Each pixel's area, from PROJ's scale factors."""
    with rasterio.open(path) as file:
        rows, cols = np.indices(file.shape) + 0.5
        projection = Proj(file.crs.to_wkt())
        lon, lat = projection(*(file.transform @ (cols, rows)), inverse=True)
        return file.res[0] * file.res[1] / 1e4 / projection.get_factors(lon, lat).areal_scale


def summary(folder):
    return json.loads((folder / "summary.json").read_bytes())


def table(path):
    return pd.read_csv(path, dtype={"plot_id": str, "zone": str})
