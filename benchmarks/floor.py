"""Decode each GeoTIFF in the given files and folders once, on all cores, and do nothing else."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rasterio


def decode(path):
    with rasterio.Env(GDAL_CACHEMAX=8), rasterio.open(path) as raster:
        for row in range(0, raster.height, 256):
            raster.read(window=((row, min(row + 256, raster.height)), (0, raster.width)))


if __name__ == "__main__":
    paths = [path for given in map(Path, sys.argv[1:]) for path in (given, *given.rglob("*"))]
    files = [path for path in paths if path.suffix.lower() == ".tif"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(decode, sorted(files, key=lambda path: -path.stat().st_size)))
