"""How far apart the points are, and which of them are therefore held out together."""

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from forestmass.network.folds import Ints, random_folds
from forestmass.tables.numeric import Floats

# Fewer points get more folds. Otherwise two neighbours that fall in one fold would dominate the error.
FOLDS_TIMES_POINTS, LEAST_FOLDS, MOST_FOLDS = 800, 5, 20
CLUSTER_SHARE = 1 / 3  # a cluster's radius, as a share of `_usual_gap`
NEIGHBOURS = 6  # searched around each point, to find groups that touch
MOST_JOINED = 3  # touching groups that still count as one cluster
LEAST_FITTED = 3  # points that each fold must leave, which is what a plane needs


def nearest(known: Floats, places: Floats) -> Floats:
    """The distance from each place to the nearest of `known`."""
    return np.asarray(KDTree(known).query(places)[0])


def first_within(places: Floats, radius: float) -> Ints:
    """Leader clustering: for each place, the index of the first group leader within `radius`, or its own.

    >>> first_within(np.array([[0, 0], [9, 9], [1, 0], [2, 0]]), 1.5).tolist()
    [0, 1, 0, 3]
    """
    tree, first = KDTree(places), np.full(len(places), len(places))
    for index, place in enumerate(places):
        if first[index] > index:
            np.minimum.at(first, tree.query_ball_point(place, radius), index)
    return first


def cluster_folds(places: Floats, seed: int) -> Ints:
    """Folds that keep clusters whole.

    Predicting a point from its close neighbours would understate the error between the clusters.
    """
    count = min(max(FOLDS_TIMES_POINTS // len(places), LEAST_FOLDS), MOST_FOLDS)
    clusters = _clusters(places, CLUSTER_SHARE * _usual_gap(places))
    fold = random_folds(len(places), count, seed=seed, groups=clusters)
    if len(places) - np.bincount(fold).max() < LEAST_FITTED:
        return random_folds(len(places), count, seed=seed)
    return fold


def _clusters(places: Floats, radius: float) -> Ints:
    """The groups of `first_within`. A few that touch are one cluster; a long chain, as along a road, is not."""
    first, tree = first_within(places, radius), KDTree(places)
    distance, neighbour = tree.query(places, NEIGHBOURS)
    point, rank = np.nonzero(distance <= radius)
    ends = first[point], first[neighbour[point, rank]]
    links = coo_array((np.ones(len(point)), ends), shape=(len(places), len(places)))
    chain = connected_components(links, directed=False)[1][first]
    groups = np.bincount(chain[np.unique(first)])
    return np.where(groups[chain] <= MOST_JOINED, len(places) + chain, first)


def _usual_gap(places: Floats) -> float:
    """The median distance from the ground within the hull to the nearest point; 0 if they span no ground."""
    centred = places - places.mean(axis=0)
    along_axes = centred @ np.linalg.svd(centred, full_matrices=False).Vh.T
    ground = np.random.default_rng(0).uniform(along_axes.min(axis=0), along_axes.max(axis=0), (2000, 2))
    inside = ground[shapely.contains_xy(shapely.multipoints(along_axes).convex_hull, ground)]
    return float(np.median(nearest(along_axes, inside))) if len(inside) else 0.0
