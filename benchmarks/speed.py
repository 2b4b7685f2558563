"""The main job against the yardstick, on the synthetic 7800² landscape: python -m benchmarks.speed [REPEATS]

Exits with 1 if a bar is missed.
"""

import sys

from benchmarks.process import HERE, OUT, floor, forestmass, in_turn, made

# The least speed, in times the yardstick's, and the most megabytes.
BARS = {"run --map-only": (2, 500), "run, 45 plots": (1, 700), "run, 300 plots": (1 / 1.5, 700)}


def build(folder):
    from sample_data import landscape

    landscape.build(folder)


def main(repeats=3):
    folder = made(build, "landscape")
    given = {"imagery": folder / "scenes", "dem": folder / "dem.tif", "all_land": True, "out": OUT}
    commands = {
        "yardstick": (HERE / "yardstick.py", folder, OUT / "map.tif"),
        "run --map-only": forestmass("run", plots=folder / "plots.csv", map_only=True, **given),
        "run, 45 plots": forestmass("run", plots=folder / "plots.csv", **given),
        "run, 300 plots": forestmass("run", plots=folder / "plots300.csv", **given),
        "decoding alone": floor(given["imagery"], given["dem"]),
    }
    costs, met = in_turn(commands, repeats), True
    print("| | Seconds | Times the yardstick's speed | Peak MB |\n|---|---|---|---|")
    for name, cost in costs.items():
        speed, (least, most) = costs["yardstick"].seconds / cost.seconds, BARS.get(name, (0, float("inf")))
        met &= speed >= least and cost.peak_mb < most
        print(f"| {name} | {cost.seconds:.2f} | {speed:.2f} | {cost.peak_mb:,.0f} |")
    return met


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
