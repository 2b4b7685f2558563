"""Cloudy synthetic seasons of Sentinel-2 and Landsat against odc-stac, near and far.

usage: python -m benchmarks.season [REPEATS]
Exits with 1 if a bar is missed.
"""

import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from datetime import date, timedelta

from benchmarks.process import HERE, OUT, SCRATCH, forestmass, made, timed
from tests.servers import serving

SIZE, DELAY_S, MAX_MB = 3072, 0.05, 700
# A child's peak memory starts at its parent's, so they start from a process that is made before any server grows.
TIMER = ProcessPoolExecutor(1)
ASSETS = dict(
    zip(
        ("blue", "green", "red", "nir08", "swir16", "swir22", "qa_pixel"),
        (*(f"SR_B{n}" for n in range(2, 8)), "QA_PIXEL"),
        strict=True,
    )
)
EXTENSIONS = [
    f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json" for name in ("projection", "raster")
]


def build(folder, dates):
    """Scenes of one forest, from 5% to 90% under cloud, and their items.json."""
    import numpy as np
    from rasterio.transform import array_bounds
    from rasterio.warp import transform_bounds

    from sample_data import landscape

    rng, inside, items = np.random.default_rng(0), landscape.footprint(SIZE), []
    elevation, closure, truth = landscape.forest(rng, SIZE)
    landscape.write_dem(folder / "dem.tif", elevation)
    landscape.random_plots(np.where(inside, truth, np.nan), 45, 0).to_csv(folder / "plots.csv", index=False)
    box = transform_bounds(landscape.CRS, 4326, *array_bounds(SIZE, SIZE, landscape.ORIGIN))
    for turn, share in enumerate(rng.permutation(np.linspace(0.05, 0.9, dates))):
        day = date(2015, 1, 3) + timedelta(turn * 160 // dates)
        weather = landscape.field(rng, SIZE // 4, (8, 32, 128)).repeat(4, 0).repeat(4, 1)
        qa = np.where(weather < np.quantile(weather, share), landscape.QA_CLOUD, landscape.QA_CLEAR)
        qa = np.where(inside, qa, landscape.QA_FILL).astype("uint16")
        name = landscape.SCENE.replace("20150216", f"{day:%Y%m%d}")
        cloud = rng.uniform(0.595, 0.605, qa.shape).astype(
            "float32"
        )  # an even cloud would compress to nothing
        scene = landscape.write_scene(folder / "scenes", rng, closure, qa, scene=name, cloud=cloud, zlevel=1)
        (scene / f"{name}_QA_RADSAT.TIF").unlink()  # the peer does not read it
        items.append(_item(name, day, box, landscape.ORIGIN))
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}), "ascii")


def _item(name, day, box, transform):
    west, south, east, north = box
    ring = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    stored = {key: {"nodata": 0, "scale": 2.75e-5, "offset": -0.2} for key in ASSETS} | {
        "qa_pixel": {"nodata": 1}
    }
    grid = {"proj:epsg": 32647, "proj:shape": [SIZE, SIZE], "proj:transform": transform[:6]}
    return {
        **{"type": "Feature", "stac_version": "1.0.0", "stac_extensions": EXTENSIONS, "links": []},
        **{"id": name, "collection": "landsat-c2-l2", "bbox": box},
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"datetime": f"{day}T03:40:00Z", "platform": "landsat-8", **grid},
        "assets": {
            key: {
                "href": f"scenes/{name}/{name}_{suffix}.TIF",
                "type": "image/tiff; application=geotiff",
                "roles": ["data"],
                "raster:bands": [{"data_type": "uint16"} | stored[key]],
            }
            for key, suffix in ASSETS.items()
        },
    }


def bare_map(folder, imagery, **more):
    given = {"dem": folder / "dem.tif", "plots": folder / "plots.csv", "all_land": True, "map_only": True}
    return forestmass("run", imagery=imagery, out=OUT, **given, **more)


def peer(folder, items):
    return HERE / "odc_yardstick.py", folder, items, OUT / "map.tif"


def build_sentinel(folder):
    from sample_data import sentinel

    sentinel.build(folder, 2040, 24)


def compare(title, folder, repeats, bars, again=False, **link):
    """Print a table. `bars` are the least speed and the most bytes, as multiples of the peer's, by --views."""
    cache, rounds = SCRATCH / "cache", {}
    with serving(folder, **link) if link else nullcontext() as files:
        items = f"{files.url if files else folder}/items.json"
        commands = {"odc-stac": peer(folder, items)}
        for views in bars:
            commands[views] = bare_map(folder, items, cache=cache, views=views)
        commands |= {"again": commands[views]} if again else {}
        for turn in range(repeats + (not link)):  # from disk, the first turn only warms the caches
            for name, command in commands.items():
                if name != "again":
                    shutil.rmtree(cache, ignore_errors=True)
                if files:
                    files.reset()
                cost = (
                    *TIMER.submit(timed, *command).result()[:2],
                    *((files.requests, files.bytes / 1e6) if files else (0, 0)),
                )
                rounds.setdefault(name, []).extend([cost] if turn or link else [])
    rows = {name: sorted(each)[len(each) // 2] for name, each in rounds.items()}
    theirs, is_met = rows["odc-stac"], True
    print(
        f"| {title} | Seconds | Times odc-stac's speed | Peak MB | Requests | MB fetched |\n"
        + "|---" * 6
        + "|"
    )
    for name, (seconds, peak, requests, fetched) in rows.items():
        label = f"`--views {name}`" if name in bars else name
        traffic = f"{requests:,} | {fetched:,.0f}" if link else " | "
        print(
            f"| {label} | {seconds:.2f} | {theirs[0] / seconds:.2f} | {peak:,.0f} | {traffic} |", flush=True
        )
        if name in bars:
            speed, share = bars[name]
            is_met &= theirs[0] >= speed * seconds and fetched <= share * theirs[3] and peak < MAX_MB
    print()
    return is_met


def main(repeats):
    TIMER.submit(int).result()
    sentinel, landsat = made(build_sentinel, "sentinel-24"), made(build, "season-20", 20)
    met = [
        compare("Sentinel-2, from disk", sentinel, repeats, {"all": (5, 1), 7: (5, 1)}),
        compare("50 ms away", sentinel, repeats, {"all": (3, 1), 7: (3, 1)}, again=True, delay=DELAY_S),
        compare(
            "And at 200 Mbit/s", sentinel, repeats, {"all": (1, 1), 7: (1.7, 0.7)}, delay=DELAY_S, mbit_s=200
        ),
        compare("Landsat, from disk", landsat, repeats, {"all": (3, 1), 7: (3, 1)}),
        compare("50 ms away", landsat, repeats, {"all": (2.5, 1), 7: (2.5, 1)}, delay=DELAY_S),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 3))
