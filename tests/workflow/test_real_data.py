import numpy as np
import pandas as pd
import pytest

import forestmass
import outputs


def test_bartlett(real_data, tmp_path, cli):
    folder = real_data / "bartlett"
    done = cli(
        *(
            "run",
            "--layer",
            "dem_slope_lolosptc.img",
            "--dem",
            "N44W072.hgt",
            "--plots",
            "derived_plots_2002.csv",
        ),
        *(
            "--target",
            "agb_t_ha",
            "--easting",
            "x",
            "--northing",
            "y",
            "--plots-crs",
            "EPSG:5070",
            "--all-land",
        ),
        *("--region", "BEF_bound.shp", "--region-crs", "EPSG:5070", "--out", tmp_path),
        cwd=folder,
    )
    assert done.returncode == 0, done.stderr
    summary = outputs.summary(tmp_path)
    assert summary["area_ha"]["region"] == pytest.approx(1132.8, rel=0.01)
    assert summary["estimate"]["total"] == pytest.approx(242.2 * 1132.8, rel=0.04)
    key = pd.read_csv(folder / "BEF_dat.csv").query("ALLBIO02_KGH > 0")
    columns = [
        "ELEV",
        "SLOPE",
        *(f"{season}_02_TC{k}" for season in ("SUM", "FALL", "SPR") for k in (1, 2, 3)),
    ]
    sampled = outputs.table(tmp_path / "plots.csv").filter(like="lolosptc")
    np.testing.assert_array_equal(sampled, key[columns])


def test_foster(real_data, tmp_path):
    folder = real_data / "bc-foster-landsat-lidar"
    summary = forestmass.run(
        imagery=folder / "Landsat_BAP_2008.tif",
        scale=1e-4,
        dem=folder / "DEM.tif",
        mask=folder / "derived_lidar_mask.tif",
        plots=folder / "derived_plots.csv",
        plots_crs="EPSG:32610",
        target="height_m",
        design="random",
        out=tmp_path,
    )
    estimate = summary["estimate"]
    assert summary["accuracy"]["rmse"] < 6.5
    assert (summary["map_mean"], estimate["mean"]) == pytest.approx((19.817, 19.817), abs=1)
    assert estimate["low"] < 19.817 < estimate["high"]
    assert (summary["unit"], summary["map_total"], estimate["total"]) == ("m", None, None)
    assert np.isfinite(outputs.band(tmp_path / "biomass.tif")).sum() == 4092
