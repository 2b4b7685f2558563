"""The box round the region that a model's plots sampled, by which a later map knows that it lies elsewhere."""

import numpy as np

from forestmass.estimate.model_based import mostly
from forestmass_tiles.grid import LONLAT, Grid

Box = tuple[float, float, float, float]  # west, south, east, north; east passes 180 across the antimeridian
SLIVER = 0.05  # scenes of one place differ by less


def region_box(grid: Grid) -> Box:
    """From the grid, never from the plots, and rounded outwards to a hundredth of a degree."""
    west, south, east, north = (100 * edge for edge in _box(grid))
    return tuple((np.r_[np.floor([west, south]), np.ceil([east, north])] / 100).tolist())


def lies_elsewhere(grid: Grid, sampled: Box) -> float:
    """From 0 to 1: the share of a map beyond the box or, if that is more, how far most of the box is beyond the map."""
    share = max(1 - _share_in(_box(grid), sampled), mostly(1 - _share_in(sampled, region_box(grid))))
    return share if share > SLIVER else 0.0


def _box(grid: Grid) -> Box:
    lon, lat = grid.outline(LONLAT)
    lon = np.unwrap(lon, period=360)
    west = (lon.min() + 180) % 360 - 180
    return float(west), float(lat.min()), float(west + np.ptp(lon)), float(lat.max())


def _share_in(part: Box, whole: Box) -> float:
    """The share of one box that lies in another.

    >>> _share_in((179, 0, 181, 1), (-180, 0, -170, 5))
    0.5
    """
    west, south, east, north = part
    across = max(min(east, whole[2] + turn) - max(west, whole[0] + turn) for turn in (-360, 0, 360))
    up = min(north, whole[3]) - max(south, whole[1])
    return round(max(across, 0) * max(up, 0) / ((east - west) * (north - south) or 1), 3)
