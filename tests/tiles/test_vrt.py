"""A VRT's stamp changes with any file under it, and with nothing else."""

import numpy as np
import pytest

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
