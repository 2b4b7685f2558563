"""`check` estimates what lies ahead. Its time is not tested, but for how it is shared among cores."""

import shutil
import socket

import numpy as np
import pytest
import shapely
from rasterio.transform import from_origin

import forestmass
from sample_data import landscape
from servers import serving


@pytest.mark.parametrize("map_only", [True, False])
def test_the_disk_is_that_of_a_run(forest, forest_rasters, tmp_path, caplog, map_only):
    given = {
        "plots": forest / "plots300.csv",
        "out": tmp_path / "out",
        "map_only": map_only,
        **forest_rasters,
    }
    with caplog.at_level("INFO", "forestmass"):
        ahead = forestmass.check(**given)["forecast"]
    assert not (tmp_path / "out").exists() and "time: about" in caplog.text and "transfer:" not in caplog.text
    forestmass.run(**given)
    written = sum(path.stat().st_size for path in (tmp_path / "out").glob("*.tif"))
    assert ahead["disk_gb"] * 1e9 == pytest.approx(written, rel=0.3)
    assert (ahead["peak_disk_gb"], ahead["transfer_gb"]) == (2 * ahead["disk_gb"], 0)


def test_a_sparse_region_counts_its_own_pixels(forest, tmp_path):
    """Two squares of 100 x 100 pixels at the corners of a layer of 3000 x 3000."""
    noise = np.random.default_rng(0).uniform(1, 9, (3000, 3000)).astype("float32")
    layer = landscape.write(tmp_path / "x.tif", noise, place := from_origin(500_000, 2_500_000, 30, 30))
    parts = [shapely.box(*place @ (at, at + 100), *place @ (at + 100, at)) for at in (10, 2890)]
    (tmp_path / "r.geojson").write_text(shapely.to_geojson(shapely.MultiPolygon(parts)))
    rows = [f"{x},{y},{20 + at}" for at in range(12, 108, 3) for x, y in [place @ (at + 0.5, at + 0.5)]]
    (tmp_path / "p.csv").write_text("\n".join(["easting,northing,biomass", *rows]))
    given = {"region": tmp_path / "r.geojson", "region_crs": landscape.CRS, "plots_crs": landscape.CRS}
    ahead = forestmass.check(layer=layer, plots=tmp_path / "p.csv", all_land=True, workers=8, **given)[
        "forecast"
    ]
    assert (ahead["pixels"], ahead["mapped_pixels"], ahead["cores"]) == (20_000, 20_000, 2)
    assert ahead["seconds"] == ahead["core_seconds"] / 2


def test_remote_layers_count_as_transfer(forest, forest_rasters, tmp_path):
    with serving(forest) as web:
        given = forest_rasters | {"dem": f"{web.url}/dem.tif", "cache": tmp_path}
        ahead = forestmass.check(plots=forest / "plots.csv", **given)["forecast"]
    assert ahead["transfer_gb"] * 1e9 == pytest.approx((forest / "dem.tif").stat().st_size, rel=0.3)
    assert ahead["seconds"] >= ahead["transfer_gb"] * 80  # at 100 Mbit/s


def test_a_full_disk_and_a_cluster_that_is_not_up_are_warned_of(survey, tmp_path, monkeypatch, caplog):
    usage = shutil.disk_usage(tmp_path)._replace(free=5000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setattr("forestmass_tiles.run.cluster.CONNECT_S", 0.2)
        found = forestmass.check(
            out=tmp_path / "a/b", scheduler=f"127.0.0.1:{unused.getsockname()[1]}", **survey
        )
    assert f"{tmp_path}: its disk has 5 kB free" in caplog.text
    assert found["forecast"]["cores"] == 1 and "estimated for one core" in caplog.text
