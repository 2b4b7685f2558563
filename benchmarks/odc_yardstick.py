"""A season's median, map and total by odc-stac, xarray and scikit-learn: FOLDER ITEMS_JSON OUT.tif."""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import odc.stac
import pandas as pd
import pystac
import rasterio
import xarray as xr
from pyproj import Transformer
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import MinMaxScaler
from threadpoolctl import threadpool_limits

BANDS = ["blue", "green", "red", "nir08", "swir16", "swir22"]
SENTINEL_BANDS, SENTINEL_CLEAR = ["B02", "B03", "B04", "B8A", "B11", "B12"], [2, 4, 5, 7]
CLOUDY = 0b1011_1111  # the bits of fill, cloud, shadow, snow and water
STRIP = 128  # rows that are predicted at a time


def clear_median(counts, clear, scale, offset):
    """Reflectance, with the dates along the last axis. One sort is several times quicker than np.nanmedian."""
    views = clear.sum(axis=-1, keepdims=True)
    ranked = np.sort(np.where(clear, counts, np.uint16(0xFFFF)), axis=-1)
    middle = np.take_along_axis(ranked, (views - 1).clip(0) // 2, -1).astype("float32")
    middle += np.take_along_axis(ranked, views // 2, -1)
    return np.where(views > 0, middle * np.float32(scale / 2) + np.float32(offset), np.nan)[..., 0]


def composite(address):
    items = pystac.ItemCollection.from_file(address)
    for asset in (asset for item in items for asset in item.assets.values()):
        asset.href = f"{address.rpartition('/')[0]}/{asset.href}"
    odc.stac.configure_rio(cloud_defaults=True)
    load = partial(odc.stac.load, items, groupby="solar_day", chunks={"x": 1024, "y": 1024})
    if "SCL" in items[0].assets:
        types = {key: {"data_type": kind, "nodata": 0} for key, kind in (("*", "uint16"), ("SCL", "uint8"))}
        bands, factors = SENTINEL_BANDS, {"scale": 1e-4, "offset": -0.1}
        cube = load(
            bands=[*bands, "SCL"], resolution=20, anchor="floating", stac_cfg={"*": {"assets": types}}
        )
        clear = cube.SCL.isin(SENTINEL_CLEAR)
    else:
        bands, factors = BANDS, {"scale": 2.75e-5, "offset": -0.2}
        cube = load(bands=[*bands, "qa_pixel"])
        clear = cube.qa_pixel & CLOUDY == 0
    dates = cube[bands].chunk(time=-1), clear.chunk(time=-1)
    lazy = xr.apply_ufunc(
        clear_median,
        *dates,
        kwargs=factors,
        input_core_dims=[["time"], ["time"]],
        dask="parallelized",
        output_dtypes=["float32"],
    )
    with threadpool_limits(1):  # far away, many threads hide the waiting
        done = lazy.compute(num_workers=32 if "://" in address else os.cpu_count())
    box = cube.odc.geobox
    grid = {"crs": str(box.crs), "transform": box.transform, "width": box.width, "height": box.height}
    return [done[band].to_numpy() for band in bands], grid


def predictors(bands, dem, grid):
    with (
        rasterio.open(dem) as file,
        WarpedVRT(file, resampling=Resampling.bilinear, dtype="float32", nodata=np.nan, **grid) as warped,
    ):
        elevation = warped.read(1)
    south, east = np.gradient(elevation, grid["transform"].a)
    blue, _, red, nir, *_ = bands
    dvi, corrected = nir - red, 2 * red - blue
    indices = (
        dvi,
        nir / red,
        1.5 * dvi / (nir + red + 0.5),
        dvi / (nir + red),
        (nir - corrected) / (nir + corrected),
    )
    angles = np.arctan(np.hypot(east, south)), np.arctan2(-east, south)
    return [*bands, *indices, elevation, *map(np.degrees, angles)]


def main(folder, address, target):
    bands, grid = composite(address)
    planes = predictors(bands, folder / "dem.tif", grid)
    valid = np.isfinite(planes[0] + planes[-1])

    plots = pd.read_csv(folder / "plots.csv")
    places = Transformer.from_crs(4326, grid["crs"], always_xy=True).transform(plots.lon, plots.lat)
    cols, rows = np.array(~grid["transform"] @ places).astype(int)
    seen = valid[rows, cols]
    x = np.column_stack([plane[rows[seen], cols[seen]] for plane in planes])
    scaler = MinMaxScaler().fit(x)
    network = MLPRegressor(
        hidden_layer_sizes=(9,), activation="tanh", solver="lbfgs", alpha=0.05, max_iter=2000, random_state=0
    )
    network.fit(scaler.transform(x), plots.biomass[seen].to_numpy("float32") / 300)
    for weights in (network.coefs_, network.intercepts_):
        weights[:] = [layer.astype("float32") for layer in weights]

    biomass = np.full(valid.shape, np.nan, "float32")
    for strip in (np.s_[top : top + STRIP] for top in range(0, len(valid), STRIP)):
        if (here := valid[strip]).any():
            table = np.array([plane[strip][here] for plane in planes]).T
            biomass[strip][here] = 300 * network.predict(scaler.transform(table))
    layout = {"tiled": True, "compress": "deflate", "predictor": 3, "num_threads": os.cpu_count()}
    with rasterio.open(
        target, "w", "GTiff", count=1, dtype="float32", nodata=np.nan, **grid, **layout
    ) as file:
        file.write(biomass, 1)
    print(grid["transform"].a ** 2 / 1e4 * np.nansum(biomass, dtype=float))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), *sys.argv[2:])
