"""Plots and boundaries as foresters keep them give the result of the clean files, end to end."""

import shutil

import geopandas
import numpy as np
import pyogrio
import pytest
import shapely
from numpy.testing import assert_allclose
from pyproj import Transformer

import forestmass
from forestmass.model.table_features import table_inputs
from forestmass.options.commands import TrainOptions
from forestmass.tables import read_table, write_table
from sample_data.landscape import CRS, ORIGIN


def sexagesimal(degrees, side):
    return [
        f"{d:.0f}°{m:.0f}′{s:.3f}″{side}"
        for d, (m, s) in zip(degrees // 1, np.transpose(divmod(degrees % 1 * 3600, 60)), strict=True)
    ]


def in_chinese(plots, folder):
    table = plots.assign(
        lon=sexagesimal(plots.lon, "E"), lat=sexagesimal(plots.lat, "N"), biomass=plots.biomass / 15
    ).set_axis(["样地号", "经度", "纬度", "生物量(t/亩)"], axis=1)
    (folder / "样地 表.csv").write_bytes(("普洱样地调查表\n\n" + table.to_csv(index=False)).encode("gbk"))
    return {"plots": folder / "样地 表.csv"}


def with_decimal_commas(plots, folder):
    table = plots.assign(biomass=plots.biomass * 1000).rename(columns={"biomass": " AGB (kg/ha) "})
    table.to_csv(folder / "p.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    return {"plots": folder / "p.csv"}


def gauss_krueger_workbook(plots, folder):
    easting, northing = Transformer.from_crs(4490, 4521, always_xy=True).transform(plots.lon, plots.lat)
    table = plots.drop(columns=["lon", "lat"]).assign(X=northing, Y=easting)
    table.to_excel(folder / "p.xlsx", index=False, startrow=2, startcol=1)
    return {"plots": folder / "p.xlsx", "plots_crs": "EPSG:4542"}  # the CRS without the zone's prefix


def zipped_shapefile(plots, folder):
    points = geopandas.GeoSeries.from_xy(plots.lon, plots.lat, crs=4326).to_crs(3857)
    (folder / "shapes").mkdir()
    layer = geopandas.GeoDataFrame({"样地号": plots.plot_id, "生物量": plots.biomass}, geometry=points)
    layer.to_file(folder / "shapes" / "p.shp", encoding="gbk")
    (folder / "shapes" / "p.cpg").unlink()
    return {"plots": shutil.make_archive(folder / "样地 点", "zip", folder / "shapes")}


@pytest.mark.parametrize("save", [in_chinese, with_decimal_commas, gauss_krueger_workbook, zipped_shapefile])
def test_plots(survey, plots, tmp_path, save):
    clean = forestmass.sample(out=tmp_path / "clean.csv", **survey)
    found = forestmass.sample(out=tmp_path / "found.csv", **survey | save(plots, tmp_path))
    assert found["plot_id"] == clean["plot_id"]
    for name in ("observed", "nir", "slope", "radar"):
        assert_allclose(found[name], clean[name], rtol=1e-9)


@pytest.mark.parametrize("name", ["林 区.shp", "林 区.gpkg", "林 区.geojson", "region.kml"])
def test_an_invalid_boundary_in_parts_keeps_its_area(survey, tmp_path, name):
    bow_tie, square = [(10, 10), (50, 50), (50, 10), (10, 50)], [(60, 60), (80, 60), (80, 80), (60, 80)]
    shape = shapely.MultiPolygon([([ORIGIN @ corner for corner in ring],) for ring in (bow_tie, square)])
    layer = geopandas.GeoDataFrame(geometry=[shape], crs=CRS).to_crs(4326)
    pyogrio.write_dataframe(layer, tmp_path / name, driver="KML" if name.endswith("kml") else None)
    summary = forestmass.run(out=tmp_path / "out", region=tmp_path / name, map_only=True, **survey)
    assert summary["area_ha"]["region"] == pytest.approx((800 + 400) * 0.09, rel=0.04)


def test_rasters_in_a_folder_with_spaces_and_chinese(survey, tmp_path):
    folder = shutil.copytree(survey["plots"].parent, tmp_path / "普洱 数据 (2)")
    assert (
        forestmass.check(**{key: folder / path.name for key, path in survey.items()})["plots"]["used"] == 60
    )


@pytest.mark.parametrize("spell", [str.upper, lambda name: name.replace("_", " ").title()])
@pytest.mark.parametrize("recipe", ["robust", "paper"])
def test_the_case_of_headers_adds_no_feature_to_train(survey, tmp_path, spell, recipe):
    columns = forestmass.sample(out=tmp_path / "clean.csv", **survey)
    write_table(tmp_path / "typed.csv", {spell(name): values for name, values in columns.items()})
    clean, typed = (
        table_inputs(read_table(tmp_path / name), TrainOptions(table=None, target="biomass", recipe=recipe))
        for name in ("clean.csv", "typed.csv")
    )
    assert [name.lower() for name in typed.names] == clean.names
    assert_allclose(typed.x, clean.x)
