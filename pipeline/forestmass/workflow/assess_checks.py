"""The checks of `assess`: that the map is independent of the plots, and what its gaps mean."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from forestmass.errors import InputError
from forestmass.estimate.ledger import Ledger, is_unseen
from forestmass.estimate.sample import Layout
from forestmass.field.survey import PLACE_DECIMALS, Survey
from forestmass.notices import assume
from forestmass.options.commands import AssessOptions
from forestmass.reasons import Reason
from forestmass.site import Site
from forestmass.site.at_plots import PlotFeatures
from forestmass.tables.table import read_table

GAP_TEST_ALPHA = 0.01  # significance level of the binomial test
MAX_SHARED_PLOTS = 0.1  # of the plots; so few that also trained the map hardly flatter it
_OUR_MAPS = ("biomass", "before", "after")  # a GeoTIFF, or a VRT and the folder of its sheets


def refuse_training_plots(path: Path, survey: Survey) -> None:
    """Refuse a map of ours if these plots trained it, as the plots.csv beside it shows."""
    path = path.parent if path.name.startswith("sheet-") else path
    beside = (path.parent / name for name in ("model.json", "plots.csv"))
    if path.stem not in _OUR_MAPS or not all(file.is_file() for file in beside):
        return
    used = read_table(path.with_name("plots.csv"))
    trained = set(zip(used.numbers("lon"), used.numbers("lat"), strict=True))
    given = zip(survey.lon.round(PLACE_DECIMALS), survey.lat.round(PLACE_DECIMALS), strict=True)
    if (shared := sum(place in trained for place in given)) > MAX_SHARED_PLOTS * len(survey.lon):
        raise InputError(
            f"{path}: {shared} of these plots trained this map, so it would seem better than it is. "
            "Its own report has its accuracy on plots held out. To check it again, give other --plots."
        )


def with_map_gaps(site: Site, plots: PlotFeatures, options: AssessOptions) -> tuple[Site, PlotFeatures]:
    """With no region or mask, nodata is outside the study area, unless a plot falls on it."""
    on_grid = site.grid.holds(plots.cols, plots.rows)
    if not (options.region or options.mask or options.all_land or (on_grid & is_unseen(plots.reason)).any()):
        assume("assess.footprint", file=site.stack.layers[0].mosaic.rasters[0].name)
        site = replace(site, stack=replace(site.stack, bounded=False))
    in_gap = on_grid & (plots.reason == Reason.NO_SCENE)
    reason = np.where(in_gap, np.uint8(Reason.NO_LAYER), plots.reason)
    return site, replace(plots, reason=reason, in_region=plots.in_region & on_grid)


def check_gaps(layout: Layout, ledger: Ledger, options: AssessOptions) -> None:
    """Gaps count as unseen forest. Where the plots avoid them, they may be farmland, or beyond the map's edge."""
    from scipy.special import bdtr

    if not ledger.no_data or (options.region and (options.mask or options.all_land)):
        return
    share = ledger.no_data / (ledger.mapped + ledger.no_data)
    count, in_gaps = (
        layout.clusters_among(layout.on_mask),
        layout.clusters_among(layout.on_mask & ~layout.seen),
    )
    if bdtr(in_gaps, count, share) < GAP_TEST_ALPHA:
        raise InputError(
            f"{options.map[0]}: {share:.0%} of the ground has no value on this map, and only {in_gaps} of {count} "
            "plots or clusters lie there, so those gaps may not be forest. Say where the forest is with --region "
            "and --mask, or with --region and --all-land if the gaps are forest too."
        )
    assume("assess.gaps_unseen", share=share)
