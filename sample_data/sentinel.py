"""A synthetic season of Sentinel-2 Level-2A, stored as the Planetary Computer stores it.

Bands are COGs of 15-bit counts that hold the offset of 1000, at 10 m with overviews or at 20 m.
"""

import json
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from rasterio.transform import array_bounds, from_origin
from rasterio.warp import transform_bounds

from sample_data import landscape

GRID = from_origin(560_000, 2_675_000, 20, 20)
METRES = {"B02": 10, "B03": 10, "B04": 10, "B8A": 20, "B11": 20, "B12": 20}
HAZE = (1.0, 0.8, 0.6, 0.35, 0.1, 0.05)  # by band, as a share of blue's
VEGETATION, CLOUD = 4, 9
EXTENSIONS = [f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json" for name in ("eo", "projection")]


def build(
    folder: Path, size: int, dates: int, seed: int = 0, block: int = 512, **weather: float
) -> list[dict[str, Any]]:
    """Scenes of `size`² pixels of 20 m, from 5% to 90% under cloud, with items.json, a DEM, plots and truth.tif."""
    rng = np.random.default_rng(seed)
    elevation, closure, truth = landscape.forest(rng, size, relief_m=min(380, size / 3))
    landscape.write_dem(folder / "dem.tif", elevation, GRID)
    landscape.write(folder / "truth.tif", truth, GRID)
    plots = landscape.random_plots(np.pad(truth[9:-9, 9:-9], 9, constant_values=np.nan), 45, seed, GRID)
    plots.to_csv(folder / "plots.csv", index=False)
    items = [
        _scene(
            folder, rng, closure, date(2024, 1, 2) + timedelta(turn * 120 // dates), cloud, block, **weather
        )
        for turn, cloud in enumerate(rng.permutation(np.linspace(0.05, 0.9, dates)))
    ]
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}), "ascii")
    return items


def _scene(
    folder: Path,
    rng: np.random.Generator,
    closure: landscape.Image,
    day: date,
    cloud: float,
    block: int,
    noise: float = 0.03,
    haze: float = 0.0,
    near_cloud: float = 0.0,
) -> dict[str, Any]:
    """SCL marks no haze. It adds up to `haze` to blue anywhere, and up to `near_cloud` beside clouds."""
    size, name = len(closure), f"S2B_MSIL2A_{day:%Y%m%d}T034102_R061_T47QNG_{day:%Y%m%d}T080000"
    sky, veil = (
        landscape.field(rng, size // 4 + 1, (8, 32, 128)).repeat(4, 0).repeat(4, 1)[:size, :size]
        for _ in range(2)
    )
    clearness = sky - np.quantile(sky, cloud)
    veil = haze * rng.uniform() * (0.5 + veil / 4).clip(0, 1) + near_cloud * np.exp(-4 * clearness.clip(0))
    rasters: dict[str, NDArray[Any]] = {"SCL": np.where(clearness < 0, CLOUD, VEGETATION).astype("uint8")}
    for band, bare, closed, hazy in zip(METRES, landscape.BARE, landscape.FOREST, HAZE, strict=True):
        ground = np.where(clearness < 0, 0.6, bare + (closed - bare) * closure + hazy * veil).astype(
            "float32"
        )
        ground = ground.repeat(parts := 20 // METRES[band], 0).repeat(parts, 1)
        ground *= 1 + noise * parts * rng.standard_normal(ground.shape, "float32")
        rasters[band] = (ground * 1e4 + 1000).round().clip(1, 32767).astype("uint16")
    box = transform_bounds(landscape.CRS, 4326, *array_bounds(size, size, GRID))
    return {
        **{
            "type": "Feature",
            "stac_version": "1.0.0",
            "stac_extensions": EXTENSIONS,
            "links": [],
            "bbox": box,
        },
        **{"id": name, "collection": "sentinel-2-l2a", "geometry": shapely.box(*box).__geo_interface__},
        "properties": {
            "datetime": f"{day}T03:41:02Z",
            "platform": "Sentinel-2B",
            "eo:cloud_cover": round(100 * cloud, 1),
            "proj:epsg": 32647,
            "s2:processing_baseline": "05.10",
        },
        "assets": {
            band: _asset(folder, f"scenes/{name}/T47QNG_{day:%Y%m%d}T034102_{band}", values, size, block)
            for band, values in rasters.items()
        },
    }


def _asset(folder: Path, stem: str, values: NDArray[Any], size: int, block: int) -> dict[str, Any]:
    metres = 20 * size // len(values)
    href, transform = f"{stem}_{metres}m.tif", from_origin(GRID.c, GRID.f, metres, metres)
    storage = {"nbits": 15, "resampling": "average"} if values.itemsize == 2 else {"resampling": "nearest"}
    storage |= {"compress": "deflate", "level": 1, "blocksize": block, "num_threads": "all_cpus"}
    (folder / href).parent.mkdir(parents=True, exist_ok=True)
    place = landscape.CRS, transform, values.dtype, 0
    with rasterio.open(folder / href, "w", "COG", *values.shape, 1, *place, **storage) as file:
        file.write(values, 1)
    return {
        "href": href,
        "type": "image/tiff; application=geotiff; profile=cloud-optimized",
        "roles": ["data"],
        "proj:shape": values.shape,
        "proj:transform": transform[:6],
    }
