"""A ready-made map at the plots, and the ground that it stands for."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from forestmass.errors import InputError, Problems
from forestmass.estimate.ledger import Ledger, is_unseen
from forestmass.field.region import read_region
from forestmass.field.survey import Survey, read_survey
from forestmass.imagery.periods import dates_in
from forestmass.imagery.sources.opener import Opener
from forestmass.mapping.map_unit import map_factor
from forestmass.mapping.ready_map import MAP, ReadyMap, ReadySurface, open_map, refined
from forestmass.mapping.tile import MapJob
from forestmass.notices import assume
from forestmass.options.commands import AssessOptions, SiteOptions
from forestmass.predictors.opening import PredictorFiles
from forestmass.reasons import Reason
from forestmass.site import Site
from forestmass.site.at_plots import PlotFeatures, sample_plots
from forestmass.site.boundaries import open_boundaries
from forestmass.site.design import Design, check_design_choice
from forestmass.site.grid import choose_grid, pixel_m
from forestmass.site.ground import Ground
from forestmass.site.preflight import check_mask_choice, check_site
from forestmass.tables.table import read_table
from forestmass.tables.writing import Column
from forestmass_tiles.grid import Array

_OUR_MAPS = ("biomass.tif", "before.tif", "after.tif")
UNLIKELY = 0.01  # a chance under this is taken for no chance


@dataclass(frozen=True)
class MapAtPlots:
    """A site whose one layer is the map, its plots, and the map's value at each in the plots' unit."""

    site: Site
    features: PlotFeatures
    design: Design
    mapped: Array
    on_forest: Array  # likewise, for the part of each plot that lies on the mask
    job: MapJob

    @property
    def table(self) -> dict[str, Column]:
        """plots.csv."""
        features = self.features
        return {
            **features.columns(),
            MAP: self.mapped,
            "observed": features.survey.plots.observed,
            "in_region": features.in_region.astype(int),
            "excluded": features.excluded(),
        }


def open_assessed(options: AssessOptions) -> tuple[Site, Survey]:
    """The map on its grid, and the plots. All problems are raised together."""
    problems, region, survey = Problems(), None, None
    if options.mask:
        check_mask_choice(options, problems)
    with problems.gather():
        check_design_choice(options)
    with problems.gather():
        survey = read_survey(options, options.datum_shift)
    with problems.gather():
        region = read_region(options) if options.region else None
    opener = Opener(SiteOptions(catalog=options.catalog), options.datum_shift, region)
    ready = None
    with problems.gather():
        ready = open_map(options, opener)
    boundaries = open_boundaries(options, replace(opener, years=_year_of(ready, survey)), problems)
    if not ready:
        problems.raise_any()
    assert ready
    with problems.gather():
        sources = [raster.grid for raster in ready.mosaic.rasters]
        grid = choose_grid(region, options, sources)
        if not options.resolution and (region or boundaries.masks or boundaries.zones or boundaries.strata):
            grid = choose_grid(region, options, [refined(grid)]) if region else refined(grid)
        ready = replace(ready, coarse=pixel_m(sources[0]) > 0.99 * pixel_m(grid))
        stack = PredictorFiles(None, (ready,), (), whole=True).stack(grid, {}, bounded=True)
        site = Site(stack, Ground.on(grid, boundaries), boundaries, sources, options.workers)
        check_site(site, problems, survey)
    problems.raise_any()
    assert survey
    for address in options.map:
        _refuse_own_plots(Path(address), survey)
    return site, survey


def _year_of(ready: ReadyMap | None, survey: Survey | None) -> tuple[int, ...]:
    """The year that the name of the map's band or file gives, or else the plots' dates."""
    names = (
        [name for raster in ready.mosaic.rasters[:1] for name in (*raster.names, raster.name)]
        if ready
        else []
    )
    if dates := next(filter(None, map(dates_in, names)), None):
        return (dates[1].year,)
    years = survey.plots.years if survey else None
    return (int(np.nanmedian(years)),) if years is not None and np.isfinite(years).any() else ()


def _refuse_own_plots(path: Path, survey: Survey) -> None:
    """Beside a map of ours lie the plots that made it. Against those it would seem better than it is."""
    if path.name not in _OUR_MAPS or not all(
        (path.parent / n).is_file() for n in ("model.json", "plots.csv")
    ):
        return
    used = read_table(path.with_name("plots.csv"))
    places = set(zip(used.numbers("lon"), used.numbers("lat"), strict=True))
    shared = sum(place in places for place in zip(survey.lon.round(7), survey.lat.round(7), strict=True))
    if shared > len(survey.lon) / 10:
        raise InputError(
            f"{path}: {shared} of these plots trained this map, so it would seem better than it is. "
            "Its own report has its accuracy on plots held out. To check it again, give other --plots."
        )


def sample_map(site: Site, survey: Survey, options: AssessOptions) -> MapAtPlots:
    """With no region or mask, a map whose gaps hold no plot ends where its values do."""
    features, raster = sample_plots(site, survey, [MAP]), site.stack.layers[0].mosaic.rasters[0]
    on_grid = site.grid.holds(features.cols, features.rows)
    if not (
        options.region or options.mask or options.all_land or (on_grid & is_unseen(features.reason)).any()
    ):
        assume("assess.footprint", file=raster.name)
        site = replace(site, stack=replace(site.stack, bounded=False))
    in_gap = on_grid & (features.reason == Reason.NO_SCENE)
    features = replace(
        features,
        reason=np.where(in_gap, np.uint8(Reason.NO_LAYER), features.reason),
        in_region=features.in_region & on_grid,
    )
    plots, at_plots = survey.plots, features.features[MAP]
    factor = map_factor(raster, options, plots, at_plots)
    surface = ReadySurface.of(site.stack.layers[0], plots, factor)
    job = MapJob(site.stack, site.ground, surface, detailed=True)
    design, on_forest = Design.of(site, features, options), features.forest_features[MAP]
    return MapAtPlots(site, features, design, at_plots * factor, on_forest * factor, job)


def check_gaps(assessed: MapAtPlots, ledger: Ledger, options: AssessOptions) -> None:
    """Gaps count as unseen forest. Where the plots avoid them, they may be farmland, or beyond the map's edge."""
    from scipy.special import bdtr

    if not ledger.no_data or (options.region and (options.mask or options.all_land)):
        return
    layout, share = assessed.design.layout, ledger.no_data / (ledger.mapped + ledger.no_data)
    count, in_gaps = (layout.clusters_among(layout.on_mask & some) for some in (True, ~layout.seen))
    if bdtr(min(in_gaps, count), count, share) < UNLIKELY:
        raise InputError(
            f"{options.map[0]}: {share:.0%} of the ground has no value on this map, and only {in_gaps} of {count} "
            "plots or clusters lie there, so those gaps may be no forest. Say where the forest is with --region "
            "and --mask, or with --region and --all-land if the gaps are forest too."
        )
    assume("assess.gaps_unseen", share=share)
