"""A cloudy synthetic season against odc-stac, from disk and from 50 ms away: python -m benchmarks.season [REPEATS]

Exits with 1 if a bar is missed.
"""

import json
import shutil
import sys
from datetime import date, timedelta
from functools import partial

from benchmarks.process import HERE, OUT, SCRATCH, forestmass, in_turn, made, timed
from tests.servers import serving

SIZE, DELAY_S = 3072, 0.05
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


def near(repeats):
    few, many = (made(build, f"season-{dates}", dates) for dates in (20, 100))
    commands = {
        "odc-stac": peer(few, few / "items.json"),
        "run --map-only": bare_map(few, few / "scenes"),
        "… from items.json": bare_map(few, few / "items.json"),
        "… with 100 dates": bare_map(many, many / "scenes"),
    }
    theirs, ours, _, longer = (costs := in_turn(commands, repeats)).values()
    print("| From disk | Seconds | Times odc-stac's speed | Peak MB |\n|---|---|---|---|")
    for name, cost in costs.items():
        speed = "" if cost is longer else f"{theirs.seconds / cost.seconds:.2f}"
        print(f"| {name} | {cost.seconds:.2f} | {speed} | {cost.peak_mb:,.0f} |")
    return (
        theirs.seconds >= 3 * ours.seconds
        and ours.peak_mb < 700
        and longer.peak_mb < 1500
        and longer.seconds <= 5 * ours.seconds
    )


def far(repeats):
    folder, cache = made(build, "season-20", 20), SCRATCH / "cache"
    with serving(folder, delay=DELAY_S) as files:
        ours = partial(bare_map, folder, f"{files.url}/items.json", cache=cache)
        commands = {
            "odc-stac": peer(folder, f"{files.url}/items.json"),
            "run --map-only": ours(),
            "… again": ours(),
        }
        rounds = {name: [] for name in commands}
        for _ in range(repeats):
            shutil.rmtree(cache, ignore_errors=True)
            for name, command in commands.items():
                files.reset()
                rounds[name].append((*timed(*command)[:2], files.requests, files.bytes / 1e6))
    theirs, first, again = rows = [sorted(each)[len(each) // 2] for each in rounds.values()]
    print(
        "\n| 50 ms away | Seconds | Times odc-stac's speed | Peak MB | Requests | MB fetched |\n"
        + "|---" * 6
        + "|"
    )
    for name, (seconds, peak, requests, fetched) in zip(commands, rows, strict=True):
        print(
            f"| {name} | {seconds:.2f} | {theirs[0] / seconds:.2f} | {peak:,.0f} | {requests:,} | {fetched:,.1f} |"
        )
    leaner = first[2] < theirs[2] and first[3] < theirs[3]
    return theirs[0] >= 2.5 * first[0] and first[1] < 700 and leaner and again[3] < 0.02 * first[3]


if __name__ == "__main__":
    turns = int(sys.argv[1]) if sys.argv[1:] else 3
    sys.exit(0 if near(turns) & far(turns) else 1)
