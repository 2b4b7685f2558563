"""`forestmass features`: the predictors as one raster."""

from pathlib import Path

from rasterio.windows import Window

from forestmass.mapping.tile import NODATA
from forestmass.options.commands import FeaturesOptions
from forestmass.options.entry import command
from forestmass.options.outputs import output_file
from forestmass.predictors.stack import Stack
from forestmass.site.ground import Ground
from forestmass.workflow.open import open_inputs, scratch_folder
from forestmass_tiles.run.runner import fill_store
from forestmass_tiles.write.blocks import RasterSpec, legal_tile_size
from forestmass_tiles.write.cog import write_cog
from forestmass_tiles.write.store import Tile, TileStore


@command(FeaturesOptions)
def write_features(options: FeaturesOptions) -> Path:
    """Write the predictors as the named bands of a GeoTIFF, and return its path."""
    with output_file(options) as path, scratch_folder() as scratch:
        site = open_inputs(options, scratch).site
        names = site.stack.usual()
        layers = {"features": RasterSpec(tuple(names), nodata=NODATA)}
        store = TileStore(
            path.parent / "tiles", "features", site.grid, legal_tile_size(options.tile_size), layers
        )
        plan = site.stack, site.ground, names
        fill_store(_feature_tile, plan, store, workers=options.workers, scheduler=options.scheduler)
        write_cog(store, "features", path)
    return Path(options.out)


def _feature_tile(plan: tuple[Stack, Ground, list[str]], window: Window) -> Tile:
    stack, ground, names = plan
    pixels = stack.read(window, names, ground.reasons(window)[0])
    return Tile({"features": pixels.selected.spread(pixels.rows, NODATA)} if pixels.rows.size else {}, {})
