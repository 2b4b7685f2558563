"""Forests where every stand or cell is known, to draw plots from."""

from dataclasses import dataclass, replace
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
    mask: np.ndarray | None = None  # where a land-cover map has forest

    @property
    def cells(self):
        """The units' rows and columns on their raster."""
        return tuple((self.positions_m / self.cell_m).astype(int).T)


def tally_lake(data):
    table = pd.read_csv(data / "tally-lake/derived_stands.csv")
    places = pd.read_csv(data / "tally-lake/tally_lake.csv")[["utmx", "utmy"]]
    columns = table.loc[:, "blue":"slope_east"], table["volume_m3_ha"], places, table["elevation"]
    return Population(*(column.to_numpy() for column in columns))


def bartlett(data):
    table = pd.read_csv(data / "bartlett/BEF_dat.csv").query("ALLBIO02_KGH > 0")
    x, y = table.loc[:, "ELEV":"FALL_02_TC3"], table["ALLBIO02_KGH"] / 1000
    return Population(*(column.to_numpy(float) for column in (x, y, table[["XUTM", "YUTM"]], table["ELEV"])))


def foster(data, year=2008):
    folder = data / "bc-foster-landsat-lidar"
    return _cells(
        folder / "derived_height.tif",
        imagery=folder / f"Landsat_BAP_{year}.tif",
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


def savanna(seen_sd, hidden_sd, size=80):
    """Synthetic and log-normal, about 25 t/ha. The two parts of its logarithm are those that imagery sees, and not."""
    rng = np.random.default_rng(5)
    seen, hidden = (
        np.exp(sd * landscape.field(rng, size, (1, 4)).ravel() - sd**2 / 2) for sd in (seen_sd, hidden_sd)
    )
    bands = (
        landscape.FOREST + np.subtract(landscape.BARE, landscape.FOREST) * np.exp(-25 * seen / 110)[:, None]
    )
    places = 30.0 * np.argwhere(np.ones((size, size)))
    return Population(
        bands * rng.normal(1, 0.05, bands.shape), 25.0 * seen * hidden, places, places[:, 0], 30.0
    )


def foster_masked(data):
    """With its own land-cover map. Cells under 5 m are no forest, and count as zero."""
    forest, (cover,) = (
        foster(data),
        _named_bands(data / "bc-foster-landsat-lidar/VLCE_forest_2008.tif").values(),
    )
    return replace(forest, y=forest.y * (forest.y >= 5), mask=cover[forest.cells] == 1)


def with_zeros(forest):
    """The lowest third at zero, and the rest lowered alike."""
    return replace(forest, y=(forest.y - np.quantile(forest.y, 1 / 3)).clip(0))


def synthetic_dates(felled, growth=0.06, size=200):
    """Two scenes of one forest, each with its own noise. Stands grow unevenly, and a share is felled in patches."""
    rng, dates = np.random.default_rng(17), []
    elevation, closure, before = landscape.forest(rng, size)
    factor = 1 + growth + 0.04 * landscape.field(rng, size, (2, 8, 32))
    factor[_patches(landscape.field(rng, size, (4, 12)), felled)] = 0.05
    if not (felled or growth):
        factor *= before.sum() / (before * factor).sum()
    for truth, cover in ((before, closure), (before * factor, 1 - (1 - closure) ** factor)):
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            landscape.write_scene(
                folder / "scenes", rng, cover, np.full(cover.shape, landscape.QA_CLEAR, "uint16")
            )
            dem = landscape.write(folder / "dem.tif", elevation, landscape.ORIGIN)
            known = landscape.write(folder / "truth.tif", truth, landscape.ORIGIN)
            dates.append(_cells(known, imagery=folder / "scenes", dem=dem))
    return dates


def foster_dates(data, felled=0.1):
    """The images of 2006 and 2008. Growth is simulated, and a felled cell is made a copy of one of the lowest."""
    rng, before, after = np.random.default_rng(17), foster(data, 2006), foster(data)
    x, y = after.x.copy(), after.y * rng.normal(1.03, 0.04, len(after.y))
    cut = _patches(landscape.field(rng, 140, (4, 12))[after.cells], felled)
    bare = rng.choice(np.argsort(after.y)[: len(y) // 20], cut.sum())
    spectral = (before.x != after.x).any(axis=0)
    x[np.ix_(cut, spectral)], y[cut] = after.x[np.ix_(bare, spectral)], after.y[bare]
    return before, replace(after, x=x, y=y)


def scbi_dates(data):
    table = pd.read_csv(data / "change-scbi/derived_quadrats.csv")
    return _without_imagery(table[["gx", "gy"]].to_numpy(float), table["agb_2008"], table["agb_2018"])


def fia_dates(data):
    table = pd.read_csv(data / "change-fia-ri/derived_pairs.csv")
    places = table[["LON", "LAT"]].to_numpy() * [83_000, 111_000]
    return _without_imagery(places, table["agb_t_ha_1"], table["agb_t_ha_2"])


def _without_imagery(places, *dates):
    """The features are noise, drawn anew for each date."""
    rng = np.random.default_rng(17)
    return [Population(rng.normal(size=(len(y), 6)), y.to_numpy(), places, places[:, 0]) for y in dates]


def _patches(field, share):
    return field < np.quantile(field, share)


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
