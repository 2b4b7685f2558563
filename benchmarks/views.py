"""What --views costs in accuracy, and saves on long lists of synthetic scenes.

usage: python -m benchmarks.views [lists] [accuracy]
"""

import json
import logging
import shutil
import sys
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.process import SCRATCH, made, timed
from benchmarks.season import bare_map
from tests.servers import serving

VIEWS, FORESTS = (1, 3, 5, 7, 12, "all"), 8
WEATHERS = {
    "Noise of 3%": {},
    "Noise of 10%, and haze on any date": {"noise": 0.1, "haze": 0.06},
    "Noise of 10%, and haze beside clouds": {"noise": 0.1, "near_cloud": 0.06},
}


def accuracy():
    """The map's RMSE against the truth, in t/ha, with 24 dates and 45 plots."""
    import numpy as np
    import rasterio

    import forestmass
    from sample_data import sentinel

    logging.disable(logging.WARNING)
    print(f"| `--views` | {' | '.join(map(str, VIEWS))} |\n" + "|---" * (len(VIEWS) + 1) + "|")
    for name, weather in WEATHERS.items():
        errors = np.empty((FORESTS, len(VIEWS)))
        for seed, row in enumerate(errors):
            with TemporaryDirectory() as scratch:
                sentinel.build(folder := Path(scratch), 256, 24, seed, **weather)
                given = {
                    "imagery": folder / "items.json",
                    "plots": folder / "plots.csv",
                    "dem": folder / "dem.tif",
                }
                for at, views in enumerate(VIEWS):
                    forestmass.run(**given, views=views, all_land=True, map_only=True, out=folder / "out")
                    with (
                        rasterio.open(folder / "out/biomass.tif") as ours,
                        rasterio.open(folder / "truth.tif") as true,
                    ):
                        row[at] = np.sqrt(((ours.read(1, masked=True) - true.read(1)) ** 2).mean())
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in errors.mean(axis=0))} |", flush=True)


def build_list(folder, count):
    """So many Items of 10 x 10 km, over seven years. They link to 24 scenes, and one roof is cloud in them all."""
    import rasterio

    from sample_data import sentinel

    scenes, items = sentinel.build(folder, 512, 24), []
    for scene in scenes:
        with rasterio.open(
            folder / scene["assets"]["SCL"]["href"], "r+", IGNORE_COG_LAYOUT_BREAK="YES"
        ) as file:
            classes = file.read(1)
            classes[100, 100] = sentinel.CLOUD
            file.write(classes, 1)
    for turn in range(count):
        scene, time = scenes[turn % 24], datetime(2018, 1, 1, 3) + timedelta(turn * 2555 / count)
        name = f"S2B_MSIL2A_{time:%Y%m%dT%H%M%S}_R061_T47QNG_{time:%Y%m%dT%H%M%S}"
        (folder / "scenes" / name).symlink_to(scene["id"])
        item = json.loads(json.dumps(scene).replace(scene["id"], name))
        unread = {
            f"other{n}": item["assets"]["SCL"] | {"title": "x" * 500} for n in range(17)
        }  # real Items are 17 kB
        item["assets"] |= unread
        item["properties"]["datetime"] = f"{time:%Y-%m-%dT%H:%M:%SZ}"
        items.append(item)
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}), "ascii")


def lists():
    print("| Items, 50 ms away | Seconds | Peak MB | MB fetched |\n|---|---|---|---|")
    for count in (24, 150, 5000):
        folder, cache = made(build_list, f"items-{count}", count), SCRATCH / "cache"
        shutil.rmtree(cache, ignore_errors=True)
        with serving(folder, delay=0.05) as files:
            cost = timed(*bare_map(folder, f"{files.url}/items.json", dates="2018/2024", cache=cache))
        print(
            f"| {count:,} | {cost.seconds:.1f} | {cost.peak_mb:,.0f} | {files.bytes / 1e6:,.0f} |", flush=True
        )


if __name__ == "__main__":
    # `lists` goes first: `accuracy` enlarges this process, which would inflate its children's peak memory.
    for part in sys.argv[1:] or ("lists", "accuracy"):
        {"accuracy": accuracy, "lists": lists}[part]()
