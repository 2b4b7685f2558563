"""`forestmass.open_features`: the predictors as a lazy xarray Dataset."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from rasterio.windows import Window

from forestmass.notices import collected
from forestmass.options.commands import FeaturesOptions
from forestmass.options.entry import command
from forestmass.options.in_memory import require_xarray, temporary_folder
from forestmass.predictors.stack import Stack
from forestmass.site.ground import Ground
from forestmass.workflow.open import open_inputs
from forestmass_tiles.grid import Array
from forestmass_tiles.run.runner import raster_work

if TYPE_CHECKING:
    from xarray import Dataset


@dataclass(frozen=True, kw_only=True)
class OpenFeaturesOptions(FeaturesOptions):
    """Those of `features`, but that nothing is written, and that dask's own settings say where chunks are read."""

    omits = ("out", "overwrite", "scheduler")


@command(OpenFeaturesOptions, is_lazy=True)
def open_features(options: OpenFeaturesOptions) -> "Dataset":
    """Return the predictors as a dask-backed Dataset: a variable for each, and NaN where there is no value.

    The inputs are opened and checked now. A chunk of `tile_size` pixels a side is read when it is computed.
    """
    require_xarray("open_features")
    import xarray

    from forestmass_tiles.run.lazy import lazy_planes

    with temporary_folder(until_exit=True) as scratch, raster_work():
        site = open_inputs(options, scratch).site
    grid, names = site.grid, site.stack.usual()
    planes = lazy_planes(partial(_features, site.stack, site.ground, names), names, grid, options.tile_size)
    eastings, _ = grid.world(np.arange(grid.width) + 0.5, 0.5)
    _, northings = grid.world(0.5, np.arange(grid.height) + 0.5)
    dataset = xarray.Dataset(
        {name: (("y", "x"), plane, {"_FillValue": np.float32("nan")}) for name, plane in planes.items()},
        {"y": northings, "x": eastings},
        {
            f"{kind}s": "\n".join(notice.text() for notice in collected() if notice.kind == kind)
            for kind in ("warning", "assumption")
        },
    )
    dataset.rio.write_crs(grid.crs, inplace=True)
    dataset.rio.write_transform(grid.transform, inplace=True)
    dataset.rio.write_coordinate_system(inplace=True)
    return dataset


def _features(stack: Stack, ground: Ground, names: list[str], window: Window) -> list[Array]:
    """Each in its own array, so that keeping one does not keep the others in memory."""
    pixels = stack.read(window, names, ground.reasons(window)[0])
    return [pixels.selected.spread(row[None], np.nan)[0] for row in pixels.rows]
