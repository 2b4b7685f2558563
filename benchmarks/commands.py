"""Every command and its Python function, on small and large inputs: python -m benchmarks.commands [WORD ...]

With words, only the rows whose names hold one of them are timed.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.process import HERE, OUT, floor, forestmass, made, timed

SIZES = {
    "small": (900, 21, 0.01),
    "large": (6900, 22, 1),
}  # pixels along the scene, seed, share of the counts
FUNCTIONS = {
    "features": "write_features",
    "allometry fit": "fit_allometry",
    "allometry plots": "plot_biomass",
    "timber fit": "fit_timber",
    "timber predict": "predict_timber",
    "timber table": "timber_table",
    "heights fit": "fit_heights",
    "heights convert": "convert_heights",
}
CALL = """
import json, sys, time, forestmass
name, arguments, options = json.loads(sys.argv[1])
function, start = getattr(forestmass, name), time.perf_counter()
function(*arguments, **options)
print(time.perf_counter() - start)
"""


class Job(NamedTuple):
    command: str
    arguments: tuple[Path, ...]
    options: dict[str, object]
    decodes: tuple[Path, ...] = ()


def build(*arguments):
    from benchmarks import inputs

    inputs.build(*arguments)


def jobs(at):
    rasters = {"imagery": at / "scenes", "dem": at / "dem.tif"}
    site = rasters | {"all_land": True}
    whole, table = site | {"plots": at / "plots.csv", "out": OUT}, OUT / "table.csv"

    def bare(**changes):
        options = whole | {"map_only": True} | changes
        imagery = at / "scenes" if options["imagery"].suffix == ".tar" else options["imagery"]
        return Job("run", (), options, (imagery, options["dem"]))

    def job(command, *files, **options):
        return Job(command, tuple(at / file for file in files), options)

    return {
        "run --map-only": bare(),
        "… striped files": bare(imagery=at / "striped"),
        "… LZW files": bare(imagery=at / "lzw"),
        "… a tar bundle": bare(imagery=at / "bundle.tar"),
        "… a stack in degrees": bare(imagery=at / "stack.tif", scale=2.75e-5, offset=-0.2),
        "… a DEM in 20 tiles": bare(dem=at / "dem_tiles"),
        "… a boundary of 200,000 vertices": bare(region=at / "boundary.gpkg"),
        "… a region of 50 km²": bare(region=at / "small.gpkg"),
        "… 50,000 zones": bare(zones=at / "zones.gpkg"),
        "… topographic correction": bare(topographic_correction=True),
        "run": job("run", **whole),
        "run, 50,000 zones": job("run", **whole, zones=at / "zones.gpkg"),
        "run, 5,000 plots": job("run", **whole | {"plots": at / "many_plots.csv"}),
        "init --sample": Job("init", (OUT / "project",), {"sample": True}),
        "qgis": Job("qgis", (), {"profile": OUT / "profile"}),
        "check": job("check", **site, plots=at / "plots.csv"),
        "features": job("features", **rasters, out=OUT / "features.tif"),
        "sample, 5,000 plots": job("sample", **rasters, plots=at / "many_plots.csv", out=table),
        "train, 5,000 plots": job("train", "sampled.csv", target="biomass", out=OUT),
        "predict": job("predict", "model", **site, out=OUT),
        "predict --table, 5,000 rows": job("predict", "model", table=at / "sampled.csv", out=table),
        "batch, one scene": job("batch", "model", **site, out=OUT),
        "study, 300 plots in both": job("study", "sampled300.csv", target="biomass", out=OUT),
        "allometry fit, 10,000 trees": job("allometry fit", "weighed.csv", out=OUT),
        "allometry plots, 1,000,000 trees": job(
            "allometry plots", "trees.csv", equation=at / "weighed.csv", plot_area="0.25", out=table
        ),
        "timber fit, 5,000 stands": job(
            "timber fit", "stands.csv", assortments="large,medium,small", out=OUT
        ),
        "timber predict, 100,000 stands": job("timber predict", "timber", "new_stands.csv", out=table),
        "timber table": job("timber table", "timber", out=OUT / "table.xlsx"),
        "heights fit, 1,000 points": job("heights fit", "control.csv", out=OUT),
        "heights convert, 100,000 points": job("heights convert", "heights", "points.csv", out=table),
    }


def measure(job):
    """The command, its function after the first import, and the command's peak memory."""
    command = timed(*forestmass(*job.command.split(), *job.arguments, **job.options))
    call = json.dumps([FUNCTIONS.get(job.command, job.command), job.arguments, job.options], default=str)
    return command.seconds, float(timed("-c", CALL, call).output.split()[-1]), command.peak_mb


def main(words):
    small, large = (jobs(made(build, name, *size)) for name, size in SIZES.items())
    start_up = timed("-c", "from forestmass import run").seconds
    sample = timed(*forestmass("run", HERE.parent / "sample_data/forestmass.toml", out=OUT)).seconds
    print(
        f"--help {timed(*forestmass(help=True)).seconds:.2f} s; start-up {start_up:.2f} s; sample {sample:.2f} s\n"
    )
    print("| | Small: command | function | Large: command | function | MB | Times its decoding |")
    print("|---|---|---|---|---|---|---|")
    for name, job in large.items():
        if not words or any(word in name for word in words):
            (*little, _), (*big, peak) = measure(small[name]), measure(job)
            over = f"{(big[0] - start_up) / timed(*floor(*job.decodes)).seconds:.1f}" if job.decodes else ""
            times = " | ".join(f"{seconds:.1f}" for seconds in (*little, *big))
            print(f"| {name} | {times} | {peak:,.0f} | {over} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
