"""The synthetic forest five years on: grown everywhere, and felled in patches."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import Transformer
from rasterio.transform import Affine

from sample_data import landscape
from sample_data.landscape import Image


def grow_and_fell(
    rng: np.random.Generator, closure: Image, truth: Image, felled_share: float, growth: float = 0.08
) -> tuple[Image, Image, NDArray[np.bool_]]:
    """The later closure and biomass, and where the stand was felled. Stands gain `growth` on average."""
    size = len(truth)
    patches = landscape.field(rng, size, (6, 24))
    felled = patches > np.quantile(patches, 1 - felled_share) if felled_share else np.zeros(truth.shape, bool)
    gain = np.where(felled, 0.03, 1 + growth * (1 + 0.4 * landscape.field(rng, size, (4, 32)))).astype(
        "float32"
    )
    unseen = np.exp(0.03 * landscape.field(rng, size, (2, 8)))  # change that the imagery does not show
    return 1 - (1 - closure) ** gain, truth * gain * unseen, felled


def remeasured(
    rng: np.random.Generator, plots: pd.DataFrame, before: Image, after: Image, transform: Affine
) -> pd.DataFrame:
    """The plots with a column for each visit. A plot keeps most of its error from one visit to the next."""
    places = Transformer.from_crs(4326, landscape.CRS, always_xy=True).transform(plots.lon, plots.lat)
    cols, rows = np.array(~transform @ places).astype(int)
    later = plots.biomass * after[rows, cols] / before[rows, cols] * rng.normal(1, 0.02, len(plots))
    return plots[["plot_id", "lon", "lat"]].assign(biomass_2015=plots.biomass, biomass_2020=later.round(2))
