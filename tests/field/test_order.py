"""The order of rows, columns and files, and the names of plots and clusters, change no result."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import Transformer

import forestmass

GRID = {"crs": "EPSG:32647", "transform": rasterio.Affine(30, 0, 700_000, 0, -30, 2_520_000)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two synthetic layers, and 15 clusters of three plots with zeros, a twin and one with no position."""
    folder, rng = tmp_path_factory.mktemp("order"), np.random.default_rng(0)
    layers = rng.uniform(5, 25, (2, 96, 96)).astype("float32")
    for name, layer in zip(("radar", "canopy"), layers, strict=True):
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", 96, 96, 1, dtype="float32", **GRID) as file:
            file.write(layer, 1)
    rows, cols = rng.integers(2, 94, (2, 45))
    lon, lat = Transformer.from_crs(32647, 4326, always_xy=True).transform(
        *GRID["transform"] @ (cols + 0.3, rows + 0.8)
    )
    biomass = (9 * layers[1, rows, cols] + rng.normal(0, 30, 45)).round(-1) * (rng.random(45) > 0.2)
    plots = pd.DataFrame(
        {"plot_id": range(45), "cluster": np.arange(45) // 3, "lon": lon, "lat": lat, "agb": biomass}
    )
    plots.loc[44, ["lon", "lat", "agb"]] = plots.loc[0, ["lon", "lat", "agb"]]
    plots.loc[20, "lon"] = np.nan
    rasters = {"layer": [folder / "radar.tif", folder / "canopy.tif"], "plot_size": "20x30", "all_land": True}
    return plots, rasters


def shuffled(table, seed):
    rng = np.random.default_rng(seed)
    table = table.iloc[rng.permutation(len(table)), rng.permutation(table.shape[1])].copy()
    for name in {"plot_id", "cluster"} & set(table):
        table[name] = [f"x{code}" for code in rng.permutation(99)[pd.factorize(table[name])[0]]]
    return table


def stored(folder):
    return json.loads((folder / "model.json").read_bytes())


@pytest.fixture(scope="module", params=[[], ["cluster"]], ids=["named clusters", "no clusters"])
def first(request, site, tmp_path_factory):
    plots, out = site[0].drop(columns=request.param), tmp_path_factory.mktemp("first")
    options = site[1] | {"design": "random", "cluster": None if request.param else "cluster"}
    return plots, options, forestmass.run(plots=plots, out=out, **options), stored(out)


@pytest.mark.parametrize("seed", range(2))
def test_run(first, tmp_path_factory, seed):
    (plots, options, summary, model), out = first, tmp_path_factory.mktemp("run")
    table = shuffled(plots, seed)
    again = forestmass.run(plots=table, out=out, **options | {"layer": options["layer"][::-1]})
    for key in ("total", "low", "high"):
        assert again["estimate"][key] == pytest.approx(summary["estimate"][key], rel=1e-6)
    assert stored(out)["training"]["accuracy"] == model["training"]["accuracy"]
    written = pd.read_csv(out / "plots.csv")
    assert (list(written.plot_id), list(written.observed)) == (list(table.plot_id), list(table.agb))


@pytest.mark.parametrize("seed", range(2))
def test_sample_then_train_gives_the_model_of_run(first, tmp_path_factory, seed):
    (plots, options, _, model), out = first, tmp_path_factory.mktemp("train")
    table = shuffled(plots, seed)
    columns = forestmass.sample(
        plots=table, out=out / "s.csv", **{k: v for k, v in options.items() if k != "design"}
    )
    assert columns["plot_id"] == list(table.plot_id)
    sampled = pd.read_csv(out / "s.csv").assign(basal_area=lambda table: table.agb**0.8)
    forestmass.train(shuffled(sampled, seed), out=out / "m")
    assert (stored(out / "m")["features"], stored(out / "m")["network"]) == (
        model["features"],
        model["network"],
    )


@pytest.mark.parametrize(
    ("header", "factor", "options"),
    [
        ("stock", 1000, {"target": "stock", "unit": "kg C/ha"}),
        ("agb (t/ha)", 1, {"quantity": "carbon"}),
        ("agb (t/ha)", 0.1, {"unit": "kg/m2", "quantity": "carbon"}),
        ("carbon (kg/plot)", 60, {}),
        ("碳储量(t/亩)", 1 / 15, {}),
    ],
)
def test_unit_and_quantity_pass_from_sample_to_train(site, tmp_path, header, factor, options):
    plots = site[0].assign(**{header: site[0].agb * factor}).drop(columns="agb")
    forestmass.sample(plots=plots, out=tmp_path / "s.xlsx", **site[1], **options)
    forestmass.train(tmp_path / "s.xlsx", out=tmp_path / "m")
    model = stored(tmp_path / "m")
    assert (model["quantity"], model["unit"]) == ("carbon", "t/ha")
    assert np.mean(model["training"]["observed"]) == pytest.approx(site[0].dropna().agb.mean())
