"""The main job against the yardstick, on the synthetic 7800² landscape: python -m benchmarks.speed [REPEATS] [AREA]

With an AREA of 4, the landscape is twice as wide and high, and only the two runs are timed.
Exits with 1 if a bar is missed.
"""

import shutil
import sys

from benchmarks.process import HERE, OUT, floor, forestmass, in_turn, made

# By area: the least speed, in times the yardstick's, and the most megabytes.
BARS = {
    1: {"run --map-only": (3, 500), "run": (2.2, 600)},
    4: {"run --map-only": (3.5, 500), "run": (2.5, 600)},
}
LATER = "LC08_L2SP_130044_20200214_20200823_02_T1"


def build(folder):
    """The landscape, and a later date that costs as much to read."""
    import pandas as pd

    from sample_data import landscape

    landscape.build(folder)
    (folder / "later").mkdir()
    for path in (folder / "scenes" / landscape.SCENE).glob("*.TIF"):
        shutil.copy(path, folder / "later" / path.name.replace(landscape.SCENE, LATER))
    plots = pd.read_csv(folder / "plots.csv").rename(columns={"biomass": "biomass_2015"})
    plots.assign(biomass_2020=1.05 * plots["biomass_2015"]).to_csv(folder / "visits.csv", index=False)


def build_larger(folder):
    from sample_data import landscape

    landscape.build(folder, 15_600, 4, num_threads=2)


def main(repeats=3, area=1):
    folder, bars = made(build, "landscape") if area == 1 else made(build_larger, "landscape-4"), BARS[area]
    given = {"imagery": folder / "scenes", "dem": folder / "dem.tif", "all_land": True, "out": OUT}
    commands = {
        "yardstick": (HERE / "yardstick.py", folder, OUT / "map.tif"),
        "run --map-only": forestmass("run", plots=folder / "plots.csv", map_only=True, **given),
        "run": forestmass("run", plots=folder / "plots.csv", **given),
        "run, 300 plots": forestmass("run", plots=folder / "plots300.csv", **given),
        "plan, 300 plots": forestmass("plan", count=300, **given | {"out": OUT / "plan.csv"}),
        "change": (
            *forestmass("change", plots=folder / "visits.csv", before=2015, after=2020, **given),
            f"--imagery={folder / 'later'}",
        ),
        "assess": forestmass("assess", folder / "truth.tif", plots=folder / "plots.csv", out=OUT),
        "decoding alone": floor(given["imagery"], given["dem"]),
    }
    costs = in_turn(
        commands if area == 1 else {name: commands[name] for name in ("yardstick", *bars)}, repeats
    )
    met = True
    print("| | Seconds | Times the yardstick's speed | Peak MB |\n|---|---|---|---|")
    for name, cost in costs.items():
        speed, (least, most) = costs["yardstick"].seconds / cost.seconds, bars.get(name, (0, float("inf")))
        met &= speed >= least and cost.peak_mb < most
        print(f"| {name} | {cost.seconds:.2f} | {speed:.2f} | {cost.peak_mb:,.0f} |")
    if area > 1:
        return met
    run, plan, change = (costs[name] for name in ("run", "plan, 300 plots", "change"))
    return met and plan.seconds <= run.seconds and plan.peak_mb < 600 and change.seconds <= 2 * run.seconds


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
