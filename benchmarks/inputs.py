"""Synthetic inputs for benchmarks.commands: one landscape in the many forms that users bring it in."""

import tarfile

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
import shapely
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

import forestmass
from sample_data import generate_survey as survey
from sample_data import generate_trees, landscape


def build(folder, size, seed, share):
    """`share` scales the numbers of vertices, zones, plots, trees, stands and points."""
    rng = np.random.default_rng(seed)
    landscape.build(folder, size, seed)
    _rasters(folder)
    _boundaries(folder, size * 30, share, rng)
    _tables(folder, share, rng)
    rasters = {"imagery": folder / "scenes", "dem": folder / "dem.tif"}
    forestmass.sample(**rasters, plots=folder / "many_plots.csv", out=folder / "sampled.csv")
    forestmass.sample(**rasters, plots=folder / "plots300.csv", out=folder / "sampled300.csv")
    forestmass.run(**rasters, plots=folder / "plots.csv", all_land=True, map_only=True, out=folder / "model")
    forestmass.fit_timber(folder / "stands.csv", assortments="large,medium,small", out=folder / "timber")
    forestmass.fit_heights(folder / "control.csv", out=folder / "heights")


def _rasters(folder):
    (scene,) = (folder / "scenes").iterdir()
    layouts = {"striped": {"compress": "deflate"}, "lzw": {"compress": "lzw", "tiled": True, "predictor": 2}}
    for name, layout in layouts.items():
        (folder / name).mkdir()
        for path in scene.glob("*.TIF"):
            rasterio.shutil.copy(path, folder / name / path.name, driver="GTiff", **layout)
        (folder / name / f"{scene.name}_MTL.txt").write_bytes((scene / f"{scene.name}_MTL.txt").read_bytes())
    with tarfile.open(folder / "bundle.tar", "w") as bundle:
        for path in scene.iterdir():
            bundle.add(path, path.name)

    bands = []
    for path in [*sorted(scene.glob("*_SR_B?.TIF")), *scene.glob("*_QA_PIXEL.TIF")]:
        with rasterio.open(path) as band, WarpedVRT(band, crs="EPSG:4326") as warped:
            bands.append(warped.read(1))
            degrees = warped.transform
    with rasterio.open(
        landscape.write(folder / "stack.tif", np.stack(bands), degrees, "EPSG:4326"), "r+"
    ) as stack:
        stack.descriptions = [*(f"SR_B{band}" for band in range(2, 8)), "QA_PIXEL"]

    with rasterio.open(folder / "dem.tif") as dem:
        width, height = -(-dem.width // 5), -(-dem.height // 4)
        for row, col in np.ndindex(4, 5):
            part = Window(col * width, row * height, width, height)
            path, place = folder / "dem_tiles" / f"{row}{col}.tif", dem.window_transform(part)
            landscape.write(path, dem.read(1, window=part), place, "EPSG:4326", dem.nodata)


def _boundaries(folder, side_m, share, rng):
    centre = np.array(landscape.ORIGIN @ (0, 0)) + np.array([0.5, -0.5]) * side_m
    angle = np.linspace(0, 2 * np.pi, round(200_000 * share), endpoint=False)
    radius = side_m * 0.37 * (1 + 0.05 * np.sin(9 * angle) + 0.004 * np.sin(700 * angle))
    outline = shapely.Polygon(centre + (radius * [np.cos(angle), np.sin(angle)]).T)
    seeds = shapely.multipoints(centre + rng.uniform(-0.33, 0.33, (round(50_000 * share), 2)) * side_m)
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), shapely.envelope(seeds))
    layers = {
        "boundary": [outline],
        "small": [shapely.Point(centre).buffer(4000)],
        "zones": shapely.segmentize(cells, 200),
    }
    for name, shapes in layers.items():
        names = {"name": [f"Z{number}" for number in range(len(shapes))]}
        gpd.GeoDataFrame(names, geometry=shapes, crs=landscape.CRS).to_file(folder / f"{name}.gpkg")


def _tables(folder, share, rng):
    with rasterio.open(folder / "truth.tif") as truth:
        plots = landscape.random_plots(truth.read(1), max(round(5000 * share), 45), 7)
    trees = pd.DataFrame(generate_trees.weighed_trees(rng, round(1e6 * share))).iloc[:, 1:3]
    trees.insert(0, "plot_id", np.sort(rng.choice(plots["plot_id"], len(trees))))
    stands = survey.stands(max(round(5000 * share), 150), rng)
    tables = {
        "many_plots": plots,
        "trees": trees,
        "weighed": generate_trees.weighed_trees(rng, max(round(10_000 * share), 120)),
        "stands": stands | survey.outturn(stands, rng),
        "new_stands": survey.stands(round(100_000 * share), rng),
        "control": survey.points("C", max(round(1000 * share), 40), 0.15, rng),
        "points": pd.DataFrame(survey.points("P", round(100_000 * share), 0.12, rng)).iloc[:, :-1],
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
