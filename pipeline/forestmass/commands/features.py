"""`forestmass features`: the predictors as one raster."""

from pathlib import Path
from typing import Any

from rasterio.windows import Window

from forestmass.errors import Problems
from forestmass.mapping.ground import Land
from forestmass.mapping.site import open_site
from forestmass.mapping.tile import NODATA, on_window
from forestmass.options.config import input_paths, load_settings
from forestmass.options.groups import split
from forestmass.predictors.stack import Predictors
from forestmass_tiles.blocks import Layer, legal_tile_size
from forestmass_tiles.cog import write_cog
from forestmass_tiles.publish import staged_file
from forestmass_tiles.runner import fill_store, raster_work
from forestmass_tiles.store import Tile, TileStore


def write_features(config: str | Path | None = None, **options: Any) -> Path:
    """Write the predictors as the named bands of a GeoTIFF, and return its path."""
    settings, problems = load_settings(config, options, "out"), Problems()
    assert settings.out
    with staged_file(settings.out.absolute(), input_paths(settings)) as path, raster_work():
        site = open_site(settings, path.parent / "unpacked", problems)
        problems.raise_any()
        assert site
        names = site.predictors.usual(split(settings.extra))
        layers = {"features": Layer(tuple(names), nodata=NODATA)}
        store = TileStore(
            path.parent / "tiles", "features", site.grid, legal_tile_size(settings.tile_size), layers
        )
        plan = site.predictors, site.land, names
        fill_store(_feature_tile, plan, store, workers=settings.workers, scheduler=settings.scheduler)
        write_cog(store, "features", path)
    return settings.out


def _feature_tile(plan: tuple[Predictors, Land, list[str]], window: Window) -> Tile:
    predictors, land, names = plan
    pixels = predictors.read(window, names, land.reasons(window)[0])
    return Tile({"features": on_window(pixels.valid, *pixels.rows)} if pixels.rows.size else {}, {})
