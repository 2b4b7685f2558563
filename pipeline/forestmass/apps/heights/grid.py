"""The fitted anomaly as a GeoTIFF grid for PROJ's vgridshift."""

from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from forestmass.apps.heights.geoid import Geoid, wrap_longitude
from forestmass.apps.heights.model import HeightModel
from forestmass.apps.heights.positions import reproject
from forestmass.notices import warn
from forestmass.tables.numeric import Floats

MARGIN = 0.25  # around the control points, as a share of their extent
TOLERANCE_M = 0.001  # between the interpolated grid and the model
FIRST_CELLS = 32  # across the coarsest grid that is tried
MOST_NODES = 1_200_000
PROBES = 10_000  # random points at which the grid is compared with the model
NODATA = -32768.0


def write_grid(path: Path, model: HeightModel) -> float:
    """Write the grid, and return the largest difference found between it and the model, in metres."""
    grid, difference = _fine_enough(model)
    if difference > TOLERANCE_M:
        warn("heights.coarse_grid", file=path.name, mm=1000 * difference)
    width, height = grid.lon[1] - grid.lon[0], grid.lat[1] - grid.lat[0]
    transform = Affine(width, 0, grid.lon[0] - width / 2, 0, -height, grid.lat[-1] + height / 2)
    with rasterio.open(
        path, "w", "GTiff", len(grid.lon), len(grid.lat), 1, model.frame.lon_lat_crs, transform, "float32", NODATA,
        compress="deflate", predictor=3,
    ) as target:  # fmt: skip
        target.update_tags(TYPE="VERTICAL_OFFSET_GEOGRAPHIC_TO_VERTICAL")
        target.descriptions, target.units = ["geoid_undulation"], ["metre"]
        target.write(np.nan_to_num(grid.heights[::-1], nan=NODATA).astype(np.float32), 1)
    return difference


def _fine_enough(model: HeightModel) -> tuple[Geoid, float]:
    """Halve the cells until bilinear interpolation agrees with the model at the control points and at random."""
    frame = model.frame

    def anomaly(lon_lat: Floats) -> Floats:
        return model.anomaly(reproject(lon_lat, frame.lon_lat_crs, frame.crs))

    control = reproject(model.control, frame.crs, frame.lon_lat_crs)
    control[:, 0] = wrap_longitude(control[:, 0], model.geoid.lon.mean() if model.geoid else control[0, 0])
    margin = MARGIN * np.ptp(control, axis=0).max()
    low, high = control.min(axis=0) - margin, control.max(axis=0) + margin
    probes = np.vstack([control, np.random.default_rng(0).uniform(low, high, (PROBES, 2))])
    wanted = anomaly(probes)
    lattice = (
        (model.geoid.lon, model.geoid.lat) if model.geoid else (np.arange(-360.0, 721), np.arange(-90.0, 91))
    )
    step = (high - low).max() / FIRST_CELLS
    while True:
        lon, lat = (_axis(*along, step) for along in zip(lattice, low, high, strict=True))
        nodes = np.stack(np.meshgrid(lon, lat), axis=-1).reshape(-1, 2)
        heights = np.concatenate([anomaly(part) for part in np.array_split(nodes, len(nodes) // 100_000 + 1)])
        grid = Geoid(lon, lat, heights.reshape(len(lat), len(lon)))
        difference = float(np.nanmax(np.abs(grid.at(probes) - wanted)))
        if difference <= TOLERANCE_M or 4 * len(nodes) > MOST_NODES:
            return grid, difference
        step /= 2


def _axis(lattice: Floats, low: float, high: float, step: float) -> Floats:
    """Nodes over [low, high], at most `step` apart. They include the lattice's, where a bilinear geoid has kinks."""
    cell = np.ptp(lattice) / (len(lattice) - 1)
    parts = int(np.ceil(cell / step))
    first, last = (np.array([low, high]) - lattice[0]) * parts / cell
    indices = np.arange(max(np.floor(first), 0), min(np.ceil(last), parts * (len(lattice) - 1)) + 1)
    return np.asarray(lattice[0] + indices * cell / parts)
