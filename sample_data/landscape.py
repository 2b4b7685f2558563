"""A synthetic mountain forest with a known biomass total, laid out as USGS and NASA deliver data.

usage: python -m sample_data.landscape FOLDER [SIZE] [SEED]
Writes one Collection 2 Level-2 scene, a one-arc-second DEM in degrees, plots, truth.tif and truth.json.
The sample, the tests and the benchmarks are all made from these pieces.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from numpy.typing import NDArray
from pyproj import Transformer
from rasterio.transform import Affine, array_bounds, from_origin
from rasterio.warp import Resampling, reproject, transform_bounds
from scipy.ndimage import zoom

Image = NDArray[np.float32]
SCENE = "LC08_L2SP_130044_20150216_20200909_02_T1"
CRS = "EPSG:32647"
ORIGIN = from_origin(560985, 2675115, 30, 30)
# Reflectance of bands 2-7 over bare ground and over closed old forest.
BARE = (0.060, 0.095, 0.115, 0.230, 0.290, 0.200)
FOREST = (0.018, 0.035, 0.022, 0.290, 0.110, 0.045)
QA_CLEAR, QA_WATER, QA_CLOUD, QA_SHADOW, QA_FILL = 21824, 21952, 22280, 23888, 1


def field(rng: np.random.Generator, size: int, wavelengths: tuple[int, ...]) -> Image:
    """Smooth noise of unit variance."""
    total = np.zeros((size, size), "float32")
    for wavelength in wavelengths:
        coarse = rng.standard_normal((size // wavelength + 3,) * 2).astype("float32")
        total += zoom(coarse, wavelength, order=1)[:size, :size] * wavelength**0.6
    return (total - total.mean()) / total.std()


def forest(rng: np.random.Generator, size: int, relief_m: float = 380) -> tuple[Image, Image, Image]:
    """Elevation, canopy closure (all that the imagery sees) and true biomass."""
    elevation = 1500 + relief_m * field(rng, size, (8, 24, 72, 216))
    cover = field(rng, size, (3, 12, 48, 192))
    seen = np.clip(105 + 42 * cover + 30 * np.exp(-(((elevation - 1400) / 400) ** 2)), 0, None)
    return elevation, 1 - np.exp(-seen / 110), seen * np.exp(0.12 * field(rng, size, (2, 8, 32)))


def write(
    path: Path,
    array: NDArray,
    transform: Affine,
    crs: str = CRS,
    nodata: float | None = None,
    **options: object,
) -> Path:
    """A tiled, compressed GeoTIFF of one band or several."""
    bands = array.reshape(-1, *array.shape[-2:])
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    layout = {
        "tiled": True,
        "blockxsize": 256,
        "blockysize": 256,
        "compress": "deflate",
        "predictor": 3 if array.dtype.kind == "f" else 2,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path,
        "w",
        "GTiff",
        dtype=array.dtype,
        crs=crs,
        transform=transform,
        nodata=nodata,
        **shape,
        **layout | options,
    ) as out:
        out.write(bands)
    return path


def mtl(scene: str, sun: tuple[float, float]) -> str:
    """As in real files, the Level-1 factors come last and repeat the Level-2 keys."""

    def factors(scale: str, offset: str) -> dict[str, str]:
        return {
            f"REFLECTANCE_{kind}_BAND_{b}": value
            for b in range(1, 8)
            for kind, value in (("MULT", scale), ("ADD", offset))
        }

    day = scene.split("_")[3]
    groups = {
        "PRODUCT_CONTENTS": {
            "ORIGIN": '"Synthetic: not a USGS product"',
            "LANDSAT_PRODUCT_ID": f'"{scene}"',
            "PROCESSING_LEVEL": '"L2SP"',
            "COLLECTION_NUMBER": "02",
        },
        "IMAGE_ATTRIBUTES": {
            "SPACECRAFT_ID": '"LANDSAT_8"',
            "SENSOR_ID": '"OLI_TIRS"',
            "DATE_ACQUIRED": f"{day[:4]}-{day[4:6]}-{day[6:]}",
            "SUN_AZIMUTH": sun[1],
            "SUN_ELEVATION": sun[0],
        },
        "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": factors("2.75e-05", "-0.2"),
        "LEVEL1_RADIOMETRIC_RESCALING": factors("2.0000E-05", "-0.100000"),
    }
    lines = ["GROUP = LANDSAT_METADATA_FILE"]
    for name, keys in groups.items():
        lines += [
            f"  GROUP = {name}",
            *(f"    {key} = {value}" for key, value in keys.items()),
            f"  END_GROUP = {name}",
        ]
    return "\n".join([*lines, "END_GROUP = LANDSAT_METADATA_FILE", "END", ""])


def write_scene(
    folder: Path,
    rng: np.random.Generator,
    closure: Image,
    qa: NDArray[np.uint16],
    transform: Affine = ORIGIN,
    *,
    scene: str = SCENE,
    crs: str = CRS,
    sun: tuple[float, float] = (46.0, 140.0),
    light: Image | float = 1.0,
    cloud: Image | float = 0.6,
    **options: object,
) -> Path:
    """One product's folder. `light` scales the reflectance, as slopes and shadows do; `cloud` is that of cloud."""
    folder = folder / scene
    for band, bare, closed in zip(range(2, 8), BARE, FOREST, strict=True):
        reflectance = (bare + (closed - bare) * closure) * light
        reflectance *= 1 + 0.07 * rng.standard_normal(closure.shape, "float32")
        counts = ((np.where(qa == QA_CLOUD, cloud, reflectance) + 0.2) / 2.75e-5).round().astype("uint16")
        counts[qa == QA_FILL] = 0
        write(folder / f"{scene}_SR_B{band}.TIF", counts, transform, crs, 0, **options)
    write(folder / f"{scene}_QA_PIXEL.TIF", qa, transform, crs, 1, **options)
    write(folder / f"{scene}_QA_RADSAT.TIF", np.zeros_like(qa), transform, crs, **options)
    (folder / f"{scene}_MTL.txt").write_text(mtl(scene, sun), "ascii")
    return folder


def write_dem(path: Path, elevation: Image, transform: Affine = ORIGIN, crs: str = CRS) -> None:
    """Whole metres on one arc-second, like SRTM."""
    west, south, east, north = transform_bounds(crs, 4326, *array_bounds(*elevation.shape, transform))
    dem = np.zeros((round((north - south) * 3600), round((east - west) * 3600)), "float32")
    degrees = from_origin(west, north, 1 / 3600, 1 / 3600)
    reproject(
        elevation,
        dem,
        src_transform=transform,
        src_crs=crs,
        dst_transform=degrees,
        dst_crs="EPSG:4326",
        dst_nodata=-32768,
        resampling=Resampling.bilinear,
        num_threads=2,
    )
    write(path, dem.round().astype("int16"), degrees, "EPSG:4326", -32768)


def random_plots(
    truth: Image, count: int, seed: int, transform: Affine = ORIGIN, crs: str = CRS
) -> pd.DataFrame:
    """A simple random sample of the pixels that have a truth, with 8% measurement error."""
    rng = np.random.default_rng(seed)
    rows, cols = np.unravel_index(
        rng.choice(np.flatnonzero(np.isfinite(truth)), count, replace=False), truth.shape
    )
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(
        *(transform @ (cols + 0.5, rows + 0.5))
    )
    biomass = truth[rows, cols] * rng.normal(1, 0.08, count)
    ids = [f"P{index:04d}" for index in range(count)]
    return pd.DataFrame(
        {"plot_id": ids, "lon": lon.round(7), "lat": lat.round(7), "biomass": biomass.round(2)}
    )


def footprint(size: int) -> NDArray[np.bool_]:
    """A tilted square, as a Landsat scene lies in its file."""
    v, u = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    return (abs(0.976 * u + 0.218 * v) <= 0.81) & (abs(0.976 * v - 0.218 * u) <= 0.81)


def build(folder: Path, size: int = 7800, seed: int = 0, **options: object) -> None:
    """The landscape of the benchmarks. Its truth and plots are those of the clear pixels."""
    rng = np.random.default_rng(seed)
    elevation, closure, truth = forest(rng, size)
    cloud = field(rng, size, (16, 64)) > 1.75
    qa = np.where(footprint(size), np.where(cloud, QA_CLOUD, QA_CLEAR), QA_FILL).astype("uint16")
    write_scene(folder / "scenes", rng, closure, qa, **options)
    write_dem(folder / "dem.tif", elevation)
    truth = np.where(qa == QA_CLEAR, truth, np.nan).astype("float32")
    write(folder / "truth.tif", truth, ORIGIN, nodata=np.nan)
    known = {
        "clear_pixels": int(np.isfinite(truth).sum()),
        "mean_t_ha": float(np.nanmean(truth, dtype="float64")),
        "total_t_on_grid": float(np.nansum(truth, dtype="float64") * 0.09),
    }
    (folder / "truth.json").write_text(json.dumps(known), "ascii")
    random_plots(truth, 45, seed).to_csv(folder / "plots.csv", index=False)
    random_plots(truth, 300, seed + 1).to_csv(folder / "plots300.csv", index=False)


if __name__ == "__main__":
    build(Path(sys.argv[1]), *map(int, sys.argv[2:]))
