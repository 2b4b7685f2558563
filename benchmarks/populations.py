"""Forests where every stand or cell is known, to draw plots from."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import rasterio

import forestmass
from forestmass.predictors.terrain import circular
from sample_data import landscape

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Population:
    """A row a unit. `cell_m` is set where the units are the cells of a raster."""

    x: np.ndarray
    y: np.ndarray
    positions_m: np.ndarray
    elevation: np.ndarray
    cell_m: float | None = None


def tally_lake(data):
    table = pd.read_csv(data / "tally-lake/derived_stands.csv")
    places = pd.read_csv(data / "tally-lake/tally_lake.csv")[["utmx", "utmy"]]
    columns = table.loc[:, "blue":"slope_east"], table["volume_m3_ha"], places, table["elevation"]
    return Population(*(column.to_numpy() for column in columns))


def bartlett(data):
    table = pd.read_csv(data / "bartlett/BEF_dat.csv").query("ALLBIO02_KGH > 0")
    x, y = table.loc[:, "ELEV":"FALL_02_TC3"], table["ALLBIO02_KGH"] / 1000
    return Population(*(column.to_numpy(float) for column in (x, y, table[["XUTM", "YUTM"]], table["ELEV"])))


def foster(data):
    folder = data / "bc-foster-landsat-lidar"
    return _cells(
        folder / "derived_height.tif",
        imagery=folder / "Landsat_BAP_2008.tif",
        dem=folder / "DEM.tif",
        bands="blue,green,red,nir,swir1,swir2",
        scale=1e-4,
    )


def synthetic(data=None, size=400):
    """What its imagery cannot see of the biomass is correlated over 60 m to 1 km. It needs no `data`."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        landscape.build(folder, size, seed=11)
        return _cells(folder / "truth.tif", imagery=folder / "scenes", dem=folder / "dem.tif")


def _cells(truth, **rasters):
    with TemporaryDirectory() as scratch:
        bands = _named_bands(forestmass.write_features(**rasters, out=Path(scratch, "features.tif")))
    bands |= circular(bands.pop("aspect"), bands["slope"])
    (y,) = _named_bands(truth).values()
    x = np.stack(list(bands.values()), axis=-1)
    known = np.isfinite(x).all(axis=-1) & np.isfinite(y)
    return Population(x[known], y[known], 30.0 * np.argwhere(known), bands["elevation"][known], 30.0)


def _named_bands(path):
    with rasterio.open(path) as raster:
        values = raster.read(masked=True).astype(float).filled(np.nan)
        return dict(zip(raster.descriptions, values, strict=True))
