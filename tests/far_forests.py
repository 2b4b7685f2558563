"""Two small synthetic forests 2,000 km apart, each on the grid of its own UTM zone."""

from dataclasses import dataclass

import geopandas
import numpy as np
import pandas as pd
import shapely
from rasterio.transform import Affine, from_origin

from sample_data import landscape

MARGIN = 10  # pixels of the rasters around each forest


@dataclass(frozen=True)
class Forest:
    name: str
    crs: str
    origin: Affine
    size: int

    def outline(self, crs="EPSG:4326"):
        west, north = self.origin @ (MARGIN, MARGIN)
        east, south = self.origin @ (self.size - MARGIN, self.size - MARGIN)
        return geopandas.GeoSeries([shapely.box(west, south, east, north)], crs=self.crs).to_crs(crs)[0]

    def write(self, folder, values, **options):
        return landscape.write(folder / f"{self.name}.tif", values, self.origin, self.crs, **options)

    def fields(self):
        """Canopy height, elevation, the mask, and the true biomass of the forest within the outline."""
        rng = np.random.default_rng(self.size)
        cover, relief = (landscape.field(rng, self.size, (12, 36)) for _ in range(2))
        mask = (landscape.field(rng, self.size, (12,)) > -0.8).astype("uint8")
        inner = np.pad(np.ones((self.size - 2 * MARGIN,) * 2, bool), MARGIN)
        height = 20 + 3 * cover
        truth = np.where(inner & (mask > 0), 7 * height + 10 * relief, np.nan)
        return {"layer": height, "dem": 1500 + 20 * relief, "mask": mask, "truth": truth}


WEST = Forest("west", "EPSG:32647", from_origin(560000, 2675000, 10, 10), 200)
EAST = Forest("east", "EPSG:32650", from_origin(300000, 4100000, 10, 10), 280)


def build(folder, forests=(WEST, EAST)):
    """The options of a run. It has a plot for each five hectares of forest."""
    plots = []
    for forest in forests:
        fields = forest.fields()
        for key in ("layer", "dem", "mask"):
            forest.write(folder / key, fields[key])
        count = np.isfinite(fields["truth"]).sum() // 500
        found = landscape.random_plots(fields["truth"], count, 0, forest.origin, forest.crs)
        plots.append(found.assign(plot_id=forest.name + found.plot_id))
    pd.concat(plots).to_csv(folder / "plots.csv", index=False)
    outlines = {"name": [each.name for each in forests], "geometry": [each.outline() for each in forests]}
    geopandas.GeoDataFrame(outlines, crs=4326).to_file(folder / "region.gpkg")
    rasters = {key: folder / key for key in ("layer", "dem", "mask")}
    return rasters | {"region": folder / "region.gpkg", "plots": folder / "plots.csv"}
