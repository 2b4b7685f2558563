"""The plots as a sample of the region."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import shapely
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.estimate.sample import BALANCED, MIN_SAMPLE, PURPOSIVE, Layout, is_measured
from forestmass.estimate.spreading import spreading_space
from forestmass.field.planned import MAX_DISTURBED, Planned, read_planned
from forestmass.field.vectors import Polygons
from forestmass.mapping.at_plots import PlotFeatures
from forestmass.mapping.site import Site
from forestmass.network.folds import group_labels
from forestmass.notices import assume, warn
from forestmass.options.estimate import DesignOptions, EstimateOptions, check_estimate_options
from forestmass_tiles.classes import ClassWindow, RasterClasses
from forestmass_tiles.grid import LONLAT, Array, reproject
from forestmass_tiles.ground import positions_m

MAX_OFF_MASK = 0.2  # of the biomass of the plots in the region
_CELL = 256  # plots within one such square of pixels are read together


def check_design_choice(options: DesignOptions) -> None:
    """Strata and a stratified design go together."""
    if options.design == "stratified" and not options.strata:
        raise InputError("--design stratified needs --strata, a raster or polygons of the strata.")
    if options.strata and options.design != "stratified":
        raise InputError("--strata is for a stratified design. Set --design stratified, or leave it out.")


@dataclass(frozen=True)
class Design:
    """Plots that can support their design, and where they lie."""

    sampled: PlotFeatures
    layout: Layout

    @property
    def name(self) -> str:
        """As --design gives it."""
        return self.layout.design

    @classmethod
    def of(
        cls, site: Site, sampled: PlotFeatures, options: DesignOptions, observed: Array | None = None
    ) -> "Design":
        """Check the plots against the design and the mask. `observed` is (plot, date) if there are two dates."""
        survey, plots, planned = sampled.survey, sampled.survey.plots, None
        values = (plots.observed if observed is None else observed).reshape(len(plots.ids), -1)
        if isinstance(options, EstimateOptions):
            check_estimate_options(options, plots.unit, survey.trees.description if survey.trees else None)
        if options.design != PURPOSIVE:
            planned = read_planned(survey)
        if planned and not options.design:
            assume("estimate.from_plan", file=plots.path.name)
        name, measured = (
            options.design or (BALANCED if planned else PURPOSIVE),
            is_measured(values),
        )
        layout = Layout(
            name,
            sampled.reason,
            sampled.in_region,
            group_labels(len(plots.ids), plots.clusters),
            sampled.stratum if site.ground.strata else np.zeros(len(plots.ids)),
            positions_m(survey.lon, survey.lat),
            np.column_stack([sampled.cols, sampled.rows]),
            options.beyond_mask == "count" or (name != PURPOSIVE and not options.beyond_mask),
        )
        if name == BALANCED:
            layout = _as_planned(layout, sampled, planned, measured)
        design = cls(sampled, layout)
        design._check_mask(np.nansum(values.clip(0), axis=1), measured, options)
        if layout.by_chance or layout.counts_beyond:
            design._check_sample(measured)
            design._check_strata(site, measured, options)
            design._tell_non_response(measured, planned)
        return design

    def _check_mask(self, amount: Array, measured: Array, options: DesignOptions) -> None:
        layout, plots = self.layout, self.sampled.survey.plots
        if not (count := int((layout.off_mask & (amount > 0)).sum())):
            return
        share = float(amount[layout.off_mask].sum() / amount[layout.in_region].sum())
        if (
            share > MAX_OFF_MASK
            and not options.beyond_mask
            and (layout.in_region & measured).sum() >= MIN_SAMPLE
        ):
            raise InputError(
                f"{plots.path}: {count} plots, with {share:.0%} of the biomass measured in the region, lie off the "
                "forest mask. If the mask has a gap, mend --mask or --mask-values, or set --beyond-mask count to "
                "estimate what it misses from the plots. If it is meant to hold one type or part of the forest, set "
                "--beyond-mask ignore."
            )
        if not plots.unit.endswith("/ha"):
            return
        if layout.counts_beyond:
            assume(
                "estimate.beyond_counted" + ("" if layout.by_chance else "_purposive"),
                count=count,
                share=share,
            )
        else:
            (assume if options.beyond_mask else warn)("estimate.beyond_ignored", count=count, share=share)

    def _check_sample(self, measured: Array) -> None:
        layout, plots = self.layout, self.sampled.survey.plots
        members = layout.on_mask & measured
        if (count := layout.clusters_among(members)) < MIN_SAMPLE:
            raise InputError(
                f"{plots.path}: only {count} plots or clusters lie in the region's forest, too few "
                + (
                    f"for a {self.name} sample of it. Set --design purposive to rest on the model."
                    if layout.by_chance
                    else "to tell what lies beyond the mask. Set --beyond-mask ignore."
                )
            )

    def _tell_non_response(self, measured: Array, planned: Planned | None) -> None:
        layout, survey = self.layout, self.sampled.survey
        blank = layout.on_mask & ~(measured | (planned.unused if planned else False))
        if missing := int(blank.sum()) + (planned.deleted if planned else 0):
            warn("estimate.not_measured", count=missing)
        if lost := int(np.isnan(survey.lon + survey.lat).sum()):
            warn("estimate.no_position", count=lost, share=lost / (lost + int(layout.in_region.sum())))

    def _check_strata(self, site: Site, measured: Array, options: DesignOptions) -> None:
        layout, plots, members = self.layout, self.sampled.survey.plots, self.layout.on_mask & measured
        if not (classes := site.ground.strata):
            return
        if (outside := members & np.isnan(layout.stratum)).any():
            raise InputError(
                f"{options.strata}: plot {plots.ids[outside.argmax()]} lies in no stratum. Extend the strata."
            )
        codes = np.unique(layout.stratum[members])
        if thin := [
            classes.name(c) for c in codes if layout.clusters_among(members & (layout.stratum == c)) < 2
        ]:
            raise InputError(
                f"{options.strata}: stratum {', '.join(thin[:10])} has one plot or cluster, "
                "and a variance needs two. Merge it with a similar one."
            )

    def located(self, site: Site) -> Layout:
        """The layout, with the plots of each zone and forest type."""
        ground, zones, survey, domains = site.ground, site.boundaries.zones, self.sampled.survey, {}
        plots = np.flatnonzero(self.layout.on_mask)
        if isinstance(zones, Polygons):
            points = shapely.points(
                *reproject(LONLAT, zones.crs.to_wkt(), survey.lon[plots], survey.lat[plots])
            )
            zone, plot = shapely.STRtree(points).query(zones.geometry, "intersects")
            domains["zones"] = _grouped(zone, plots[plot])
        elif isinstance(ground.zones, RasterClasses):
            domains["zones"] = self._by_class(ground.zones.read, plots)
        if ground.mask and ground.mask.types:
            domains["types"] = self._by_class(lambda window: ground.reasons(window, anywhere=True)[1], plots)
        return replace(self.layout, domains=domains)

    def _by_class(self, read: Callable[[Window], ClassWindow | None], plots: Array) -> dict[float, Array]:
        pixels, codes = (self.layout.pixels[plots] // 1).astype(int), np.full(len(plots), np.nan)
        cells = np.unique(pixels // _CELL, axis=0, return_inverse=True)[1].ravel()
        for group in _grouped(cells, np.arange(len(plots))).values():
            corner = pixels[group].min(axis=0)
            if found := read(Window(*corner.tolist(), *(np.ptp(pixels[group], axis=0) + 1).tolist())):
                cols, rows = (pixels[group] - corner).T
                codes[group] = np.where(found.known[rows, cols], found.codes[rows, cols], np.nan)
        return _grouped(codes[np.isfinite(codes)], plots[np.isfinite(codes)])


def _as_planned(layout: Layout, sampled: PlotFeatures, planned: Planned | None, measured: Array) -> Layout:
    """The variance of a balanced design is too small for any plots but those that `plan` drew."""
    if not planned:
        warn("estimate.no_plan", file=sampled.survey.plots.path.name)
        return layout
    if added := int((planned.added & measured & layout.in_region).sum()):
        warn("estimate.not_in_plan", count=added)
        layout = replace(layout, in_region=layout.in_region & ~planned.added)
    # A plan draws from the mask alone, so a plot that was moved off it stands for no ground there.
    layout = replace(layout, in_region=layout.in_region & ~(planned.moved & layout.off_mask))
    members = layout.on_mask & measured
    if not planned.is_intact:
        warn("estimate.plan_disturbed", count=planned.disturbed, of=planned.count)
    elif layout.clusters_among(members) >= max((1 - MAX_DISTURBED) * members.sum(), MIN_SAMPLE):
        features = np.column_stack([values for name, values in sampled.features.items() if name != "aspect"])
        space = spreading_space(features[members], layout.positions_m[members])
        spread_in = np.full((len(members), space.shape[1]), np.nan)
        spread_in[members] = space
        return replace(layout, spread_in=spread_in)
    return layout


def _grouped(keys: Array, values: Array) -> dict[float, Array]:
    order = np.argsort(keys, kind="stable")
    distinct, first = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(values[order], first[1:]), strict=False))


@dataclass(frozen=True)
class Evidence:
    """The plots behind a model that was fitted in this run. `held_out` has an entry for every plot."""

    design: Design
    held_out: Array
