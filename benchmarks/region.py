"""A synthetic region of Pu'er's size, and a tenth of it: python -m benchmarks.region [REPEATS]

Four footprints in two UTM zones, each on three dates. The scenes shrink with the region.
Exits with 1 if a bar is missed.
"""

import sys

from benchmarks.process import OUT, floor, forestmass, in_turn, made

AREA_KM2 = 44_361
CENTRE = 101.9, 23.2  # near the border of the zones
DATES = ("201501", "201502", "201503")


def build(folder, share):
    """One forest in zone 47, seen by every scene. The region is a disc that needs all four footprints."""
    import geopandas as gpd
    import numpy as np
    import shapely
    from pyproj import Transformer
    from rasterio.features import geometry_mask
    from rasterio.transform import from_origin
    from rasterio.warp import reproject

    from sample_data import landscape

    def to(crs, source, *point):
        return np.array(Transformer.from_crs(source, crs, always_xy=True).transform(*point))

    def square(centre, pixels):
        return from_origin(*(centre // 30 * 30 + np.array([-30, 30]) * (pixels // 2)), 30, 30)

    rng, radius = np.random.default_rng(5), (share * AREA_KM2 * 1e6 / np.pi) ** 0.5
    size, scene_size = round(radius / 30 * 2.1), round(7800 * share**0.5)
    centre = to(landscape.CRS, 4326, *CENTRE)
    elevation, closure, truth = landscape.forest(rng, size)
    ground, disc = square(centre, size), shapely.Point(centre).buffer(radius, 500)
    gpd.GeoSeries([disc], crs=landscape.CRS).to_file(folder / "region.gpkg")
    landscape.write_dem(folder / "dem.tif", elevation, ground)
    truth[geometry_mask([disc], truth.shape, ground)] = np.nan
    landscape.random_plots(truth, 45, 0, ground).to_csv(folder / "plots.csv", index=False)
    for column, row in np.ndindex(2, 2):
        crs = f"EPSG:{32647 + column}"
        middle = centre + (np.array([column, row]) - 0.5) * scene_size * 30 * 0.62
        place = square(to(crs, landscape.CRS, *middle), scene_size)
        seen = np.full((scene_size, scene_size), closure.mean(), "float32")
        where = {"src_transform": ground, "src_crs": landscape.CRS, "dst_transform": place, "dst_crs": crs}
        reproject(closure, seen, **where, init_dest_nodata=False)
        for month in DATES:
            cloud = landscape.field(rng, scene_size, (64,)) > 0.85
            qa = np.where(cloud, landscape.QA_CLOUD, landscape.QA_CLEAR)
            qa = np.where(landscape.footprint(scene_size), qa, landscape.QA_FILL).astype("uint16")
            name = f"LC08_L2SP_{130 - column}0{45 - row}_{month}{10 + 7 * column}_20200909_02_T1"
            landscape.write_scene(folder / "scenes", rng, seen, qa, place, scene=name, crs=crs, num_threads=2)


def main(repeats=1):
    commands = {}
    for name, share in (("whole", 1), ("tenth", 0.1)):
        folder = made(build, f"region-{name}", share)
        given = {"imagery": folder / "scenes", "dem": folder / "dem.tif", "region": folder / "region.gpkg"}
        commands[name] = forestmass("run", plots=folder / "plots.csv", all_land=True, out=OUT, **given)
        commands[f"{name}, decoding alone"] = floor(given["imagery"], given["dem"])
    costs = in_turn(commands, repeats)
    print("| | Seconds | Peak MB |\n|---|---|---|")
    for name, cost in costs.items():
        print(f"| {name} | {cost.seconds:.1f} | {cost.peak_mb:,.0f} |")
    whole = costs["whole"]
    over_floor, over_tenth = (
        whole.seconds / costs[name].seconds for name in ("whole, decoding alone", "tenth")
    )
    print(f"\nThe whole takes {over_floor:.1f} times its decoding, and {over_tenth:.1f} times the tenth.")
    return whole.peak_mb < 1000 and over_floor < 4 and over_tenth <= 11


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
