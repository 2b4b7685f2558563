"""A VRT's stamp changes with any file under it, and with nothing else. A huge one is known by its sheets."""

import numpy as np
import pytest

from forestmass.imagery.sources.opener import Opener
from forestmass.options.commands import FeaturesOptions
from forestmass.options.config import load_options
from forestmass_tiles.read.raster import open_raster
from forestmass_tiles.run.runner import raster_work
from forestmass_tiles.web.cache import CacheSettings
from forestmass_tiles.web.session import reading_with
from netcdf_files import write_netcdf
from sample_data import landscape
from servers import serving_apart


def vrt(path, source):
    path.write_text(
        f'<VRTDataset rasterXSize="8" rasterYSize="8"><SRS>{landscape.CRS}</SRS>'
        f"<GeoTransform>{','.join(map(str, landscape.ORIGIN.to_gdal()))}</GeoTransform>"
        '<VRTRasterBand dataType="Float32"><SimpleSource>'
        f'<SourceFilename relativeToVRT="{int("://" not in source)}">{source}</SourceFilename>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )


@pytest.mark.parametrize(
    ("outer", "inner", "source"),
    [
        ("{here}", "inner.vrt", "a.tif"),
        ("{here}", "inner.vrt", 'NETCDF:"a.nc":agb'),
        ("{url}", "inner.vrt", "a.tif"),
        ("{here}", "/vsicurl/{url}/inner.vrt", "a.tif"),
        ("{here}", "inner.vrt", "/vsicurl/{url}/a.tif"),
    ],
)
def test_the_stamp_and_the_pixels_follow_the_deepest_file(tmp_path, outer, inner, source):
    def save(value):
        landscape.write(tmp_path / "a.tif", np.full((8, 8), value, "float32"), landscape.ORIGIN)
        write_netcdf(tmp_path / "a.nc", {"agb": (np.full((8, 8), value, "float32"), {})})

    def opened():
        with reading_with(CacheSettings()), raster_work():
            raster = open_raster(f"{outer.format(here=tmp_path, url=url)}/outer.vrt")
            return raster.stamp, raster.read(raster.grid.window).mean()

    with serving_apart(tmp_path) as url:
        vrt(tmp_path / "inner.vrt", source.format(url=url))
        vrt(tmp_path / "outer.vrt", inner.format(url=url))
        save(1)
        first = opened()
        assert opened() == first and first[1] == 1
        save(2)
        stamp, value = opened()
        assert stamp != first[0] and value == 2


def test_a_huge_vrt_stands_for_the_ground_of_its_sheets(tmp_path):
    """It has 22 billion pixels, and two sheets of 64 x 64."""
    landscape.write(tmp_path / "s.tif", np.full((64, 64), 7, "float32"), landscape.ORIGIN)
    sources = "".join(
        '<SimpleSource><SourceFilename relativeToVRT="1">s.tif</SourceFilename>'
        f'<SrcRect xOff="0" yOff="0" xSize="64" ySize="64"/><DstRect xOff="{at}" yOff="{at}" xSize="64" ySize="64"/>'
        "</SimpleSource>"
        for at in (100, 149_000)
    )
    (path := tmp_path / "map.vrt").write_text(
        '<VRTDataset rasterXSize="150000" rasterYSize="150000"><SRS>EPSG:6933</SRS>'
        f'<GeoTransform>0,10,0,0,0,-10</GeoTransform><VRTRasterBand dataType="Float32" band="1">{sources}'
        "</VRTRasterBand></VRTDataset>"
    )
    raster = Opener(load_options(FeaturesOptions, {"layer": path, "out": "f.tif"}), None).raster(str(path))
    assert [grid.bounds for grid in raster.footprint] == [
        (1000, -1640, 1640, -1000),
        (1_490_000, -1_490_640, 1_490_640, -1_490_000),
    ]
    assert all((raster.read(window) == 7).all() for window in raster.filled)
