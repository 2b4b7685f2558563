"""Masks from Items of several years, made from the synthetic sample."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from affine import Affine

import forestmass
from forestmass import InputError
from forestmass.imagery.sources.listed import listed_tiles
from forestmass.options.imagery import ImageryOptions
from imagery import made
from outputs import band
from sample_data import landscape
from sample_data.generate import TRANSFORM

SAMPLE = Path(__file__).parents[2] / "sample_data"
SITE = {"plots": SAMPLE / "plots.csv", "region": SAMPLE / "region.geojson"}
MASK, LATER = (np.nan_to_num(band(SAMPLE / name)).astype("uint8") for name in ("mask.tif", "later/mask.tif"))


def item(folder, year, values, left=0, right=400, **properties):
    path = folder / f"{year}_{left}.tif"
    landscape.write(path, values[:, left:right], TRANSFORM @ Affine.translation(left, 0))
    span = {"start_datetime": f"{year}-01-01T00:00:00Z", "end_datetime": f"{year + 1}-01-01T00:00:00Z"}
    return made.item(path.stem, {"data": path}, folder, f"{year}-01-01", "land-cover", **span, **properties)


@pytest.fixture
def years(tmp_path):
    """The last year has all land for forest, and its outline is not that of the others."""
    items = [item(tmp_path, 2015, MASK), item(tmp_path, 2020, LATER), item(tmp_path, 2023, MASK * 0 + 1, 7)]
    return made.write_items(tmp_path / "years.json", items)


def test_run_and_batch_take_the_year_of_the_scenes(years, tmp_path):
    options = {"imagery": SAMPLE / "scenes", "map_only": True}
    found, right = (
        forestmass.run(**SITE, **options, mask=x, out=tmp_path / x.stem) for x in (years, SAMPLE / "mask.tif")
    )
    assert found["area_ha"] == right["area_ha"]

    def masked_out(mask):
        options["imagery"] = [min((SAMPLE / name).iterdir()) for name in ("scenes", "later/scenes")]
        rows = forestmass.batch(tmp_path / "mask/model.json", **options, mask=mask, out=tmp_path / "batch")
        return [row["masked_out_ha"] for row in rows]

    assert masked_out(years) == [
        masked_out(tmp_path / "2015_0.tif")[0],
        masked_out(tmp_path / "2020_0.tif")[1],
    ]


@pytest.mark.parametrize("flags", [("mask",), ("mask_before", "mask_after")])
def test_change_takes_the_year_of_each_date(years, tmp_path, flags):
    options = {"map_only": True, "topographic_correction": False}
    right = forestmass.change(SAMPLE / "change.toml", **options, out=tmp_path / "right")
    found = forestmass.change(
        SAMPLE / "change.toml", **options, **dict.fromkeys(flags, years), out=tmp_path / "o"
    )
    assert found["area_ha"] == right["area_ha"]


def test_assess_takes_the_year_in_the_name_of_the_map(years, tmp_path):
    site = SITE | {"plots": pd.read_csv(SITE["plots"])[["lon", "lat", "biomass"]]}
    with pytest.raises(InputError, match="2015, 2020, 2023, and nothing says which year"):
        forestmass.assess(SAMPLE / "truth.tif", **site, mask=years, out=tmp_path / "o")
    (named := tmp_path / "agb_2016.tif").write_bytes((SAMPLE / "truth.tif").read_bytes())
    found = forestmass.assess(named, **site, mask=years, out=tmp_path / "o")
    assert found["area_ha"]["no_data"] == 0 and any("2015 is taken" in text for text in found["assumptions"])


@pytest.mark.parametrize("coded", [False, True])
def test_a_tile_that_lacks_the_year_takes_its_nearest(tmp_path, coded):
    places = [(2015, 0, 210, "W"), (2020, 3, 205, "W"), (2018, 190, 400, "E"), (2020, 195, 390, "E")]
    items = [
        item(tmp_path, year, MASK, left, right, **{"grid:code": code * coded})
        for year, left, right, code in places
    ]
    files = listed_tiles(str(made.write_items(tmp_path / "i.json", items)), ImageryOptions(), None, 2015)
    assert [file.name for file in files] == ["2015_0.tif", "2018_190.tif"]
