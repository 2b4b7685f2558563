"""The predictors at the plots."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely
from pyproj import CRS
from rasterio.windows import Window, union

from forestmass.errors import InputError
from forestmass.field.plots.reading import misplaced
from forestmass.field.survey import PLACE_DECIMALS, Survey
from forestmass.model.training import MIN_PLOTS
from forestmass.notices import phrase
from forestmass.predictors.stack import OUTSIDE, Stack
from forestmass.predictors.terrain import CIRCULAR, aspect_of
from forestmass.reasons import MAPPED, Reason
from forestmass.site import Site
from forestmass.site.ground import Ground
from forestmass.site.points import by_square
from forestmass.tables.writing import Column
from forestmass_tiles.grid import Array, around, on_any, within
from forestmass_tiles.grid.ground import pixel_shape
from forestmass_tiles.grid.shapes import Shapes, in_pixels
from forestmass_tiles.run.runner import on_workers

MAX_PLOT_PIXELS = 4_000_000
Convert = Callable[[Array], Array]  # of (feature, pixel)


@dataclass(frozen=True)
class PlotFeatures:
    """One entry a plot. Features are NaN unless `reason` is MAPPED; `stratum` is NaN without strata.

    `forest_share` of a plot's extent lies on the mask, and `forest_features` are those of that part, where it is seen.
    """

    survey: Survey
    features: dict[str, Array]
    reason: Array
    in_region: Array
    stratum: Array
    cols: Array
    rows: Array
    forest_share: Array
    forest_features: dict[str, Array]

    @property
    def usable(self) -> Array:
        """The plots that can train a model. They may lie outside the region."""
        return np.asarray((self.reason == MAPPED) & np.isfinite(self.survey.plots.observed))

    def exclusions(self) -> list[str]:
        """Why each plot trains no model, as a key of wording/reasons.toml; empty for those that do."""
        plots = self.survey.plots
        why = np.array([Reason(code).name.lower() if code else "" for code in self.reason.tolist()], object)
        if plots.target:
            why[np.isnan(plots.observed) & (why == "")] = "no_measured_value"
        why[np.isnan(plots.easting + plots.northing)] = "no_coordinates"
        return list(why)

    def excluded(self) -> list[str]:
        """`exclusions` in English."""
        return [code and phrase(f"reasons.{code}").text() for code in self.exclusions()]

    def tally(self) -> str:
        """The excluded plots by reason, for a message."""
        return ", ".join(
            f"{count} {why}" for why, count in Counter(filter(None, self.excluded())).most_common()
        )

    def columns(self) -> dict[str, Column]:
        """The first columns of every table of plots: id, position, cluster and features."""
        survey = self.survey
        columns: dict[str, Column] = {
            "plot_id": survey.plots.ids,
            "lon": survey.lon.round(PLACE_DECIMALS),
            "lat": survey.lat.round(PLACE_DECIMALS),
        }
        if survey.plots.clusters:
            columns["cluster"] = survey.plots.clusters
        return columns | {name: values.astype(np.float32) for name, values in self.features.items()}


def sample_plots(site: Site, survey: Survey, names: list[str], convert: Convert = np.asarray) -> PlotFeatures:
    """Each plot's pixel or, for a plot with an extent, the area-weighted mean of its pixels.

    A plot is forest, and is seen, if at least half of it is. `convert` changes the pixels before the mean.
    """
    plots, grid = survey.plots, site.grid
    names = list(dict.fromkeys([*names, *(CIRCULAR if "aspect" in names else ())]))
    crs, count = plots.crs.to_wkt(), len(plots.ids)
    cols, rows = grid.pixels(plots.easting, plots.northing, crs)
    imaged = on_any(site.sources, plots.easting, plots.northing, crs)
    if 2 * imaged.sum() < np.isfinite(plots.easting).sum() and imaged.sum() < MIN_PLOTS:
        west, south, east, north = np.array(
            [np.ravel([f(s.outline(grid.crs), axis=1) for f in (np.min, np.max)]) for s in site.sources]
        ).T
        bounds = west.min(), south.min(), east.max(), north.max()
        raise InputError(
            misplaced(plots, bounds, CRS(grid.crs), "imagery" if site.stack.sources else "region")
        )
    near = np.flatnonzero(imaged | grid.holds(cols, rows))
    shapes = _outlines(site, survey, near, cols, rows)
    # In reverse, so that the blocks left in the cache are those that the first tiles need.
    ordered = by_square(cols, rows, near)[::-1]
    label = "Plots" if site.stack.is_remote else None
    sample = partial(_sample_group, site.stack, site.ground, names, convert, shapes, cols, rows)
    results = on_workers(sample, ordered, site.workers, label)
    table = np.full((count, 4 + 2 * len(names)), np.nan)
    table[:, :3] = Reason.NO_SCENE, False, 0
    for group, result in zip(ordered, results, strict=True):
        table[group] = result
    reason, inside, share, stratum = table[:, :4].T
    whole, on_forest = (dict(zip(names, part, strict=True)) for part in np.split(table[:, 4:].T, 2))
    for features in (whole, on_forest) if "aspect" in names else ():  # degrees cannot be averaged
        features["aspect"] = aspect_of(*(features[name] for name in CIRCULAR))
    return PlotFeatures(
        survey, whole, reason.astype(np.uint8), inside > 0, stratum, cols, rows, share, on_forest
    )


def _outlines(site: Site, survey: Survey, near: Array, cols: Array, rows: Array) -> Shapes | None:
    plots, outlines = survey.plots, np.full(len(cols), None, object)
    if plots.polygons is not None:
        outlines[near] = in_pixels(plots.polygons[near], plots.crs.to_wkt(), site.grid)
        if not (sound := shapely.area(shapely.envelope(outlines[near])) <= MAX_PLOT_PIXELS).all():
            raise InputError(
                f"{plots.path}: plot {plots.ids[near[sound.argmin()]]} spans over "
                f"{MAX_PLOT_PIXELS:,} pixels. Look for a stray vertex."
            )
    elif survey.size_m:
        col, row = cols[near], rows[near]
        pixel = pixel_shape(site.grid, col, row)
        across, down = survey.size_m[0] / pixel.width / 2, survey.size_m[1] / pixel.height / 2
        outlines[near] = shapely.box(col - across, row - down, col + across, row + down)
    else:
        return None
    return Shapes.of(outlines)


def _sample_group(
    stack: Stack,
    ground: Ground,
    names: list[str],
    convert: Convert,
    shapes: Shapes | None,
    cols: Array,
    rows: Array,
    group: Array,
) -> Array:
    """A row a plot: its reason, if it is in the region, its forest share, its stratum and both sets of features."""
    centres = [Window(int(cols[plot] // 1), int(rows[plot] // 1), 1, 1) for plot in group]
    places, weights = centres, [np.ones((1, 1))] * len(group)
    if shapes:
        places = [around(shapes.bounds[0::2, plot], shapes.bounds[1::2, plot]) for plot in group]
        weights = [
            shapes.cut(place, np.array([plot])).cover().clip(0)
            for plot, place in zip(group, places, strict=True)
        ]
    window = Window(*map(int, union(*places, *centres).flatten()))
    wanted = np.full((window.height, window.width), OUTSIDE, np.uint8)
    for place in places + centres:
        wanted[within(place, window)] = MAPPED
    pixels = stack.read(window, names, wanted)
    values = convert(pixels.rows)
    position = np.zeros(wanted.shape, np.intp)
    position[pixels.valid] = np.arange(pixels.selected.count)
    forest = ground.reasons(window, anywhere=True)[0] == MAPPED
    inside = pixels.reason != OUTSIDE
    if ground.region:
        inside &= ground.region.inside(window)
    found = ground.strata.read(window) if ground.strata else None
    strata = np.where(found.known, found.codes, np.nan) if found else np.full(wanted.shape, np.nan)
    result = np.full((len(group), 4 + 2 * len(names)), np.nan)
    for row, place, centre, weight in zip(result, places, centres, weights, strict=True):
        at, middle = within(place, window), within(centre, window)
        shares = np.bincount(pixels.reason[at].ravel(), weight.ravel() / weight.sum())
        reason = MAPPED if shares[MAPPED] >= 0.5 else shares[1:].argmax() + 1
        if reason == OUTSIDE:
            reason = Reason.NO_SCENE
        elif weight[forest[at]].sum() < weight.sum() / 2:
            reason = Reason.NOT_FOREST
        on_mask = forest[at] & (pixels.reason[at] != Reason.WATER.value)
        share = round(weight[on_mask].sum() / weight.sum(), 3)
        row[:4] = reason, inside[middle].item(), share, strata[middle].item()
        for out, part in zip(np.split(row[4:], 2), (reason == MAPPED, on_mask), strict=True):
            if weight[seen := pixels.valid[at] & part].any():
                out[:] = np.average(values[:, position[at][seen]], axis=1, weights=weight[seen])
    return result
