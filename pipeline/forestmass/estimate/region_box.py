"""The bounding box of the region that a model's plots sampled. It shows when the model is used on other ground."""

import numpy as np

from forestmass.estimate.model_based import excess_over_half
from forestmass_tiles.grid import LONLAT, Grid

Box = tuple[float, float, float, float]  # west, south, east, north; east passes 180 across the antimeridian
MIN_SHARE = 0.05  # the boxes of two scenes of one place differ by less


def region_box(grid: Grid) -> Box:
    """Rounded outwards to a hundredth of a degree. It comes from the grid, as the plots' positions may be secret."""
    west, south, east, north = (100 * edge for edge in _box(grid))
    return tuple((np.r_[np.floor([west, south]), np.ceil([east, north])] / 100).tolist())


def lies_elsewhere(grid: Grid, sampled: Box) -> float:
    """From 0 to 1: the share of a map outside the box. A map of under half of the box counts as elsewhere too."""
    share = max(
        1 - _share_in(_box(grid), sampled), excess_over_half(1 - _share_in(sampled, region_box(grid)))
    )
    return share if share > MIN_SHARE else 0.0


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
