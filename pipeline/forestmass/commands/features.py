"""`forestmass features`: the predictors as one raster."""

import shutil
from functools import partial
from pathlib import Path

from rasterio.windows import Window

from forestmass.mapping.tile import NODATA
from forestmass.options.commands import FeaturesOptions
from forestmass.options.entry import command
from forestmass.options.outputs import output_file
from forestmass.predictors.stack import Stack
from forestmass.site.ground import Ground
from forestmass.workflow.map import fingerprint
from forestmass.workflow.open import open_inputs, scratch_folder
from forestmass_tiles.run.fill import fill_store
from forestmass_tiles.write.blocks import RasterSpec
from forestmass_tiles.write.outputs import PRIVATE
from forestmass_tiles.write.sheets import is_in_sheets, store_for, write_raster
from forestmass_tiles.write.store import Tile


@command(FeaturesOptions)
def write_features(options: FeaturesOptions) -> Path:
    """Write the predictors as the named bands of a GeoTIFF, and return its path; past 2 billion pixels, of a VRT."""
    out = Path(options.out)
    tiles = out.absolute().parent / PRIVATE / f"tiles of {out.name}"  # they stay after a failure
    with scratch_folder() as scratch:
        site = open_inputs(options, scratch).site
        names = site.stack.usual()
        plan, layers = (site.stack, site.ground, names), {"features": RasterSpec(tuple(names), nodata=NODATA)}
        store = store_for(tiles, fingerprint(plan), site.grid, options.tile_size, layers, site.squares)
        in_sheets = [f"{out.stem}.vrt", f"{out.stem}/"] if is_in_sheets(site.grid) else []
        with output_file(options, beside=in_sheets) as path:
            fill_store(partial(_feature_tile, *plan), store, workers=options.workers)
            written, _ = write_raster(store, "features", path)
    shutil.rmtree(tiles, ignore_errors=True)
    return out.with_name(written.name)


def _feature_tile(stack: Stack, ground: Ground, names: list[str], window: Window) -> Tile:
    pixels = stack.read(window, names, ground.reasons(window)[0])
    return Tile({"features": pixels.selected.spread(pixels.rows, NODATA)} if pixels.rows.size else {}, {})
