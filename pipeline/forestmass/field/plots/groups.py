"""Plots that lie together. They share their errors, so they count as one cluster."""

from collections.abc import Sequence

import numpy as np
import shapely

from forestmass.notices import assume
from forestmass.tables.numeric import Floats, Indices

ONE_PLACE_M = 0.5  # plots this near are the same place
MAX_STEP_M = 600  # from a subplot to the next: the widest tracts of national inventories
MAX_SPAN_M, SMALL_SPAN_M = 2500, 150  # across a cluster: where there are many, and where there are few
_MIN_GROUPS = 5  # this is "many"
_GAP = 2.5  # a gap in the lengths of links runs from one length to this many times that
_MIN_WIDTH_SCORE, _MIN_EMPTINESS_SCORE = 9, 15  # log-likelihood ratios against plots placed at random
_JITTER_M = 0.01


def tight_groups(positions_m: Floats) -> Indices:
    """Each plot's group, numbered from 0, from positions in metres: a row of two or three coordinates a plot.

    Plots at one place are always a group. Others are joined by single linkage, up to a step after which the
    links of their minimum spanning tree leave a gap. Random plots and regular grids leave none.

    >>> tight_groups(np.array([[0.0, 0], [900, 0], [0, 0], [0, 700]])).tolist()
    [0, 2, 0, 1]
    """
    places, place_of = np.unique(positions_m, axis=0, return_inverse=True)
    links, lengths = _spanning_tree(places)
    for count in _gaps(lengths)[:3]:
        labels = _components(len(places), links[:count])
        if _are_tight(places, labels):
            return labels[place_of]
    return _components(len(places), links[lengths <= ONE_PLACE_M])[place_of]


def with_tight_groups(clusters: Sequence[str] | None, positions_m: Floats, file: str) -> list[str] | None:
    """The clusters after joining those, or the single plots, that lie together. None if there are none."""
    count, placed = len(positions_m), np.flatnonzero(np.isfinite(positions_m).all(axis=1))
    own = np.arange(count) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    found = tight_groups(positions_m[placed]) if len(placed) else placed
    first = placed[np.unique(found, return_index=True)[1]]
    labels = _components(own.max() + 1, np.column_stack([own[placed], own[first[found]]]))[own]
    if labels.max() == own.max():
        return None if clusters is None else list(clusters)
    sizes = np.bincount(labels)
    assume("plots.clusters", file=file, plots=int(sizes[sizes > 1].sum()), groups=int((sizes > 1).sum()))
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels.tolist()), 1)}
    return [f"group {numbers[label]}" for label in labels.tolist()]


class _UnionFind:
    """Disjoint sets of the numbers under a count."""

    def __init__(self, count: int) -> None:
        self._parent = list(range(count))

    def root(self, item: int) -> int:
        parent = self._parent
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    def join(self, one: int, other: int) -> bool:
        """False if they were in one set already."""
        low, high = sorted((self.root(one), self.root(other)))
        self._parent[high] = low
        return low != high


def _components(count: int, links: Indices) -> Indices:
    """The connected component of each of `count` nodes, numbered from 0."""
    sets = _UnionFind(count)
    for link in links.tolist():
        sets.join(*link)
    return np.unique([sets.root(item) for item in range(count)], return_inverse=True)[1]


def _spanning_tree(places: Floats) -> tuple[Indices, Floats]:
    """The links of the minimum spanning tree, shortest first: Kruskal's method on the Delaunay edges."""
    centred = places - places.mean(axis=0)
    flat = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -2:]
    # GEOS can fail on points that are in line but for rounding, as those of a grid are.
    flat += np.random.default_rng(0).uniform(-_JITTER_M, _JITTER_M, flat.shape)
    edges = shapely.get_coordinates(
        shapely.delaunay_triangles(shapely.linestrings([*flat, flat[0]]), only_edges=True)
    )
    place_at = {point: place for place, point in enumerate(map(tuple, flat.tolist()))}
    pairs = np.array([place_at[point] for point in map(tuple, edges.tolist())], np.intp).reshape(-1, 2)
    lengths = np.linalg.norm(places[pairs[:, 0]] - places[pairs[:, 1]], axis=1)
    order, sets = np.argsort(lengths, kind="stable"), _UnionFind(len(places))
    tree = order[np.array([sets.join(*pair) for pair in pairs[order].tolist()], bool)]
    return pairs[tree], lengths[tree]


def _gaps(lengths: Floats) -> list[int]:
    """Where the sorted link lengths have a gap, as the number of links before it. The widest gap comes first.

    A gap must be very wide, or hold far fewer links than chance would put there. The null model is random plots
    along a road: of their links up to _GAP times a short length, 1 / _GAP are under it. Over an area, fewer are.
    """
    count = np.arange(1, len(lengths))
    step, following = lengths[:-1], lengths[1:]
    short = count - np.count_nonzero(lengths <= ONE_PLACE_M)
    in_gap = np.searchsorted(lengths, _GAP * step, "right") - count
    groups, chance = len(lengths) + 1 - count, 1 / _GAP
    fits = (short > 0) & (step <= MAX_STEP_M) & (2 * in_gap <= short) & (3 * in_gap <= groups)
    count, short, in_gap = count[fits], short[fits], in_gap[fits]
    step, following = step[fits], following[fits]
    share = short / (short + in_gap)
    emptiness = short * np.log(share / chance) + in_gap * np.log(np.maximum(1 - share, 1e-9) / (1 - chance))
    width = short * np.log(following / step)
    order = np.argsort(-width, kind="stable")
    proven = (width >= _MIN_WIDTH_SCORE) | ((emptiness >= _MIN_EMPTINESS_SCORE) & (following > step))
    return list(count[order][proven[order]])


def _are_tight(places: Floats, labels: Indices) -> bool:
    """Whether the groups are small enough for clusters. A few stands, each with a grid of plots, are not."""
    low, high = np.full((2, labels.max() + 1, places.shape[1]), [[[np.inf]], [[-np.inf]]])
    np.minimum.at(low, labels, places)
    np.maximum.at(high, labels, places)
    span, sizes = np.linalg.norm(high - low, axis=1).max(), np.bincount(labels)
    many = len(sizes) >= _MIN_GROUPS and 3 * sizes.max() <= len(labels)
    whole = np.linalg.norm(np.ptp(places, axis=0))
    return bool(span <= min(whole / 4, MAX_SPAN_M if many else SMALL_SPAN_M))
