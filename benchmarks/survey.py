"""Accuracy of `timber` and `heights` on public data, through their commands: python -m benchmarks.survey

Held-out rows are in no file that `fit` sees, so they take no part in choosing the model either.
"""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pyproj import Transformer

from benchmarks.populations import DATA
from forestmass.cli.main import make_app
from forestmass.network.validation import baselines
from forestmass.tables import read_table, write_table

ISTANBUL_COLUMNS = "id,lon,lat,normal_height,ellipsoidal_height"


def command(*words):
    make_app(words[0])(list(map(str, words)), standalone_mode=False)


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def every_fifth(columns, folder, seed=None):
    """Write fit.csv and new.csv for each fold in turn, and yield its rows. A seed shuffles the folds."""
    count = len(next(iter(columns.values())))
    order = np.arange(count) if seed is None else np.random.default_rng(seed).permutation(count)
    for fold in range(5):
        held = order % 5 == fold
        for name, rows in (("fit.csv", ~held), ("new.csv", held)):
            write_table(folder / name, {header: values[rows] for header, values in columns.items()})
        yield held


def rhode_island(data, folder, seed=None, volume="gross"):
    """RMSE of the sawlog share, from gross or net volume: of `timber`, and of ridge on the same inputs and folds.

    Net volume, beside the trees' sizes, gives away how much of them is cull.
    """
    table = read_table(data / "fia-rhode-island" / "derived_plot_sawlog_share.csv")
    headers = {"dbh": "qmd_cm", "height": "mean_height_m", "density": "stems_ha", "volume": f"{volume}_m3_ha"}
    columns = {name: table.numbers(header) for name, header in headers.items()}
    x = np.log1p(np.column_stack(list(columns.values())))
    columns["saw"] = table.numbers("sawlog_share")
    errors, fold = [], np.zeros(len(table), int)
    for number, held in enumerate(every_fifth(columns, folder, seed)):
        fold[held] = number
        command(
            "timber", "fit", folder / "fit.csv", "--assortments=saw", "--skip-comparisons", "--out", folder
        )
        command("timber", "predict", folder, folder / "new.csv", "--out", folder / "out.csv")
        errors += list(read_table(folder / "out.csv").numbers("saw_rate") - columns["saw"][held])
    return rmse(errors), rmse(baselines(x, columns["saw"], fold)["ridge"].clip(0, 1) - columns["saw"])


def converted(folder, points, *flags):
    """The normal heights of `heights convert`, and the most that PROJ differs from them by the grid."""
    command("heights", "convert", folder, points, "--out", folder / "out.csv", *flags)
    table = read_table(folder / "out.csv")
    lon, lat, ellipsoidal, normal = map(table.numbers, ("lon", "lat", "ellipsoidal_height", "normal_height"))
    shift = Transformer.from_pipeline(f'+proj=vgridshift +grids="{folder / "anomaly.tif"}"')
    return normal, float(np.abs(shift.transform(lon, lat, ellipsoidal)[2] - normal).max())


def auvergne(data, folder, *flags, seed=None):
    """RMSE in metres, and the grid's largest difference. The points come with anomalies only, so H is 0."""
    lat, lon, anomaly = np.loadtxt(data / "gnss-auvergne" / "gnss.dat").T
    columns = {"lon": lon, "lat": lat, "ellipsoidal_height": anomaly, "normal_height": 0 * anomaly}
    results = []
    for _ in every_fifth(columns, folder, seed):
        # PROJ remembers a grid by its path.
        with TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as model:
            command("heights", "fit", folder / "fit.csv", "--out", model, *flags)
            results.append(converted(Path(model), folder / "new.csv"))
    errors, differences = zip(*results, strict=True)
    return rmse(np.concatenate(errors)), max(differences)


def istanbul(data, folder, *flags):
    """RMSE in metres on the test points, and the grid's largest difference."""
    control, test = (data / "gnss-istanbul" / name for name in ("controlpoints.txt", "testpoints.txt"))
    with TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as model:
        command("heights", "fit", control, "--columns", ISTANBUL_COLUMNS, "--out", model, *flags)
        normal, difference = converted(Path(model), test, "--columns", ISTANBUL_COLUMNS)
    return rmse(normal - np.loadtxt(test)[:, 3]), difference


def main(folder):
    for volume in ("gross", "net"):
        ours, ridge = rhode_island(DATA, folder, volume=volume)
        shuffled = np.array([rhode_island(DATA, folder, seed, volume) for seed in range(5)])
        ranges = ", ".join(f"{each.min():.3f} to {each.max():.3f}" for each in shuffled.T)
        print(f"Rhode Island, {volume} volume: RMSE {ours:.3f}, ridge {ridge:.3f} (five shuffles: {ranges})")
    shuffled = [auvergne(DATA, folder, seed=seed)[0] for seed in range(5)]
    print(f"Auvergne, five shuffles: {min(shuffled):.3f} to {max(shuffled):.3f} m\n")
    geoid = f"--geoid={DATA / 'gnss-auvergne' / 'model.xyz'}"
    methods = ("plane", "quadratic", "thin-plate-spline", "cubic-spline", "network", "plane+network")
    print(
        "| RMSE, m | Auvergne | Auvergne on its geoid | Istanbul | PROJ differs by, mm |\n|---|---|---|---|---|"
    )
    for flags in ([], *(["--method", method] for method in methods), ["--recipe", "paper"]):
        runs = (
            auvergne(DATA, folder, *flags),
            auvergne(DATA, folder, geoid, *flags),
            istanbul(DATA, folder, *flags),
        )
        errors, differences = zip(*runs, strict=True)
        figures = " | ".join(f"{error:.4f}" for error in errors)
        print(f"| {' '.join(flags) or 'default'} | {figures} | {1000 * max(differences):.2f} |", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(Path(scratch))
