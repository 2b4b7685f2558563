"""Very large synthetic grids at 10 m: python -m benchmarks.country [country|far|idle]...

country: 20 billion pixels, a billion of them forest, on two workers. A worker and then the client are killed.
far: two small forests 2,000 km apart.
idle: 100 billion pixels of tiles that do nothing, for what the client and the scheduler cost.
Exits with 1 if a bar is missed.
"""

import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import psutil

from benchmarks.process import OUT, SCRATCH, forestmass, in_turn, made, timed

CENTRE = "+proj=laea +lon_0=105 +lat_0=30 +datum=WGS84"
COUNTRY_M, FORESTS, FOREST_PIXELS = 1_420_000, 28, 2000  # each forest is a scene of 30 m pixels
MASK_DEGREES = 0.002


def write_forests(folder, centres, size, plots):
    """A scene in its own UTM zone and a DEM tile at each centre, with plots. Returns their outlines in degrees."""
    import geopandas as gpd
    import numpy as np
    import pandas as pd
    import shapely
    from pyproj import Transformer
    from rasterio.transform import array_bounds, from_origin

    from sample_data import landscape

    rng, margin, outlines, tables = np.random.default_rng(7), 20, [], []
    elevation, closure, truth = landscape.forest(rng, size + 2 * margin)
    qa = np.full(truth.shape, landscape.QA_CLEAR, "uint16")
    for index, centre in enumerate(centres):
        lon, lat = Transformer.from_crs(CENTRE, 4326, always_xy=True).transform(*centre)
        crs = f"EPSG:{32601 + int((lon + 180) // 6)}"
        middle = np.array(Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)) // 30 * 30
        place = from_origin(*(middle + np.array([-15, 15]) * len(qa)), 30, 30)
        name = f"LC08_L2SP_{110 + index}044_20150216_20200909_02_T1"
        landscape.write_scene(folder / "scenes", rng, closure, qa, place, scene=name, crs=crs)
        landscape.write_dem(folder / "dem" / f"{index}.tif", elevation, place, crs)
        inner, forest = place * place.translation(margin, margin), truth[margin:-margin, margin:-margin]
        box = shapely.box(*array_bounds(size, size, inner)).segmentize(1000)
        outlines.append(gpd.GeoSeries([box], crs=crs).to_crs(4326)[0])
        tables.append(landscape.random_plots(forest, plots, index, inner, crs))
    pd.concat(tables).assign(plot_id=range(plots * len(centres))).to_csv(folder / "plots.csv", index=False)
    (folder / "truth.txt").write_text(f"{forest.sum(dtype=float) * 0.09 * len(centres):.0f}", "ascii")
    return gpd.GeoSeries(outlines, crs=4326)


def build_country(folder):
    """A square country, all of which has to be looked up in its forest mask."""
    import geopandas as gpd
    import numpy as np
    import shapely
    from rasterio.features import rasterize
    from rasterio.transform import from_origin

    from sample_data import landscape

    steps = np.linspace(-0.4, 0.4, 8) * COUNTRY_M
    centres = np.random.default_rng(1).permutation([(x, y) for x in steps for y in steps])[:FORESTS]
    forests = write_forests(folder, centres, FOREST_PIXELS, 10)
    square = shapely.box(*np.array([-0.5, -0.5, 0.5, 0.5]) * COUNTRY_M).segmentize(200)
    (country := gpd.GeoSeries([square], crs=CENTRE).to_crs(4326)).to_file(folder / "region.gpkg")
    west, south, east, north = country.total_bounds + np.array([-0.1, -0.1, 0.1, 0.1])
    place = from_origin(west, north, MASK_DEGREES, MASK_DEGREES)
    shape = round((north - south) / MASK_DEGREES), round((east - west) / MASK_DEGREES)
    landscape.write(
        folder / "mask.tif", rasterize(forests, shape, transform=place, dtype="uint8"), place, 4326
    )


def build_far(folder):
    """Two forests of 9 km by 9 km, on a diagonal, which makes the grid as large as it can be."""
    write_forests(folder, [(-707_107, -707_107), (707_107, 707_107)], 300, 25).to_file(folder / "region.gpkg")


def run(folder, **more):
    files = {"imagery": "scenes", "dem": "dem", "region": "region.gpkg", "plots": "plots.csv"}
    paths = {key: folder / name for key, name in files.items()}
    return forestmass("run", **paths, resolution=10, design="random", out=OUT, **more)


def summary():
    return json.loads((OUT / "summary.json").read_bytes())


@contextmanager
def processes():
    """A function that starts Python with some arguments. The processes end with the block."""
    with ExitStack() as stack:

        def start(*arguments):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = stack.enter_context(psutil.Popen([sys.executable, *map(str, arguments)], **quiet))
            stack.callback(lambda: process.poll() is None and process.kill())
            return process

        yield start


def cluster(start):
    """A scheduler on loopback with two workers: its address, its process, and a function that adds a worker."""
    from distributed import Client

    SCRATCH.mkdir(parents=True, exist_ok=True)
    (file := SCRATCH / "scheduler.json").unlink(missing_ok=True)
    local = (
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        f"--scheduler-file={file}",
    )
    scheduler = start("-m", "distributed.cli.dask_scheduler", "--port=0", *local)

    def worker():
        return start("-m", "distributed.cli.dask_worker", "--nthreads=1", "--no-nanny", *local)

    workers = [worker(), worker()]
    with Client(scheduler_file=str(file), timeout=60) as client:
        client.wait_for_workers(2, timeout=60)
        return client.scheduler.address, scheduler, workers, worker


def country():
    folder = made(build_country, "country")
    threads = timed(*run(folder, mask=folder / "mask.tif"))
    expected, size_gb = summary(), sum(path.stat().st_size for path in OUT.rglob("*")) / 1e9
    shutil.rmtree(OUT)
    with processes() as start:
        address, _, workers, add_worker = cluster(start)
        command, began = run(folder, mask=folder / "mask.tif", scheduler=address), time.perf_counter()
        client, peak_mb = start(*command), 0
        for share, victim in ((0.2, workers[0]), (0.5, client)):
            while len(list(OUT.glob(".forestmass/tiles/*/*.tile"))) < share * expected["tiles"]["count"]:
                peak_mb = max(peak_mb, client.memory_info().rss / 2**20)
                if client.poll() is not None:
                    sys.exit("The run ended before it could be killed")
                time.sleep(0.5)
            victim.kill()
            if victim is not client:
                add_worker()
        resumed = timed(*command, keep=True)
        seconds, found = time.perf_counter() - began, summary()
    grid, estimate, peak_mb = found["grid"], found["estimate"], max(peak_mb, resumed.peak_mb)
    forest, truth = found["area_ha"]["mapped"] * 100, float((folder / "truth.txt").read_text("ascii"))
    print(f"{grid['width'] * grid['height']:,} pixels, {forest:,.0f} of forest; {size_gb:.1f} GB written")
    print(
        f"Threads: {threads.seconds:.0f} s, {threads.peak_mb:,.0f} MB; total {expected['estimate']['total']!r}"
    )
    print(
        f"Cluster: {seconds:.0f} s, client {peak_mb:,.0f} MB; total {estimate['total']!r}; {found['tiles']}"
    )
    print(f"The truth is {truth:,.0f} t, and the interval {estimate['low']:,.0f} to {estimate['high']:,.0f}")
    return peak_mb < 1000 and estimate == expected["estimate"] and found["tiles"]["reused"] > 0


def far():
    (cost,) = in_turn({"far": run(made(build_far, "far"), all_land=True)}, 3).values()
    grid = summary()["grid"]
    print(
        f"Two far forests, {grid['width'] * grid['height']:,} pixels: {cost.seconds:.1f} s, {cost.peak_mb:,.0f} MB"
    )
    return cost.seconds < 15


def idle_client(address):
    """Each tile returns only its count of pixels. The empty raster is then published."""
    import numpy as np
    from affine import Affine

    from forestmass.mapping.totals import merged
    from forestmass_tiles.grid import Grid
    from forestmass_tiles.run.fill import fill_store
    from forestmass_tiles.run.runner import running_on
    from forestmass_tiles.write.blocks import RasterSpec
    from forestmass_tiles.write.sheets import store_for, write_raster
    from forestmass_tiles.write.store import Tile

    grid = Grid(CENTRE, Affine(10, 0, -1_600_000, 0, -10, 1_600_000), 316_228, 316_228)
    store = store_for(OUT / "tiles", "idle", grid, 512, {"x": RasterSpec(("x",))}, grid.tiles)
    with running_on(address):
        fill_store(lambda at: Tile({}, {"pixels": np.array(at.width * at.height)}), store, merge=merged)
    write_raster(store, "x", OUT / "x.tif")
    assert merged(store.records())["pixels"] == grid.width * grid.height
    print(len(store.windows), time.process_time())


def idle():
    with processes() as start:
        address, scheduler, *_ = cluster(start)
        before = sum(scheduler.cpu_times()[:2])
        cost = timed("-c", f"from benchmarks.country import idle_client; idle_client('{address}')")
        scheduler_s = sum(scheduler.cpu_times()[:2]) - before
    sheets, client_s = map(float, cost.output.split()[-2:])
    print(
        f"100 billion idle pixels, {sheets:,.0f} sheets: {cost.seconds:.0f} s in all, {cost.peak_mb:,.0f} MB"
    )
    print(f"Processor time: the client {client_s:.1f} s, the scheduler {scheduler_s:.1f} s")
    return cost.seconds < 120


if __name__ == "__main__":
    cases = {"country": country, "far": far, "idle": idle}
    sys.exit(0 if all([cases[name]() for name in sys.argv[1:] or cases]) else 1)  # noqa: C419 (all must run)
