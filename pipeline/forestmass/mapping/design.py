"""The plots as a sample of the region."""

import logging
from dataclasses import dataclass

import numpy as np

from forestmass.errors import InputError
from forestmass.estimate.design_based import PlotSample
from forestmass.estimate.ledger import is_unseen
from forestmass.estimate.region import Placement, RegionSums
from forestmass.mapping.at_plots import PlotFeatures
from forestmass.mapping.site import Site
from forestmass.network.folds import group_labels
from forestmass.options.estimate import DesignOptions
from forestmass.reasons import MAPPED
from forestmass_tiles.grid import Array
from forestmass_tiles.ground import positions_m

log = logging.getLogger(__name__)
MIN_SAMPLE = 5  # plots or clusters in the region
MAX_UNSAMPLED = 0.005  # of the area: slivers between strata


def check_design_choice(options: DesignOptions) -> None:
    """Strata and a stratified design go together."""
    if options.design == "stratified" and not options.strata:
        raise InputError("--design stratified needs --strata, a raster or polygons of the strata.")
    if options.strata and options.design != "stratified":
        raise InputError("--strata is for a stratified design. Set --design stratified, or leave it out.")


@dataclass(frozen=True)
class Design:
    """`members` are the measured forest plots in the region, whether or not the imagery sees them."""

    name: str
    sampled: PlotFeatures
    members: Array
    strata: tuple[float, ...]

    @classmethod
    def of(cls, site: Site, sampled: PlotFeatures, options: DesignOptions) -> "Design":
        """Check that the plots can support the stated design."""
        plots = sampled.survey.plots
        forest = sampled.in_region & ((sampled.reason == MAPPED) | is_unseen(sampled.reason))
        members = np.flatnonzero(forest & np.isfinite(plots.observed))
        clusters = group_labels(len(plots.ids), plots.clusters)[members]
        if options.design != "purposive" and (count := len(np.unique(clusters))) < MIN_SAMPLE:
            raise InputError(
                f"{plots.path}: only {count} plots or clusters lie in the region's forest, too few for a "
                f"{options.design} sample of it. Set --design purposive to rest on the model."
            )
        if options.design != "purposive" and (missing := int(forest.sum()) - len(members)):
            log.warning(
                "%d plots in the region have no measured value: the estimate assumes that they are like the rest",
                missing,
            )
        strata = sampled.stratum[members]
        if classes := site.ground.strata:
            if np.isnan(strata).any():
                raise InputError(
                    f"{options.strata}: plot {plots.ids[members[np.isnan(strata).argmax()]]} "
                    "lies in no stratum. Extend the strata."
                )
            if thin := [
                classes.name(code) for code in np.unique(strata) if len(set(clusters[strata == code])) < 2
            ]:
                raise InputError(
                    f"{options.strata}: stratum {', '.join(thin[:10])} has one plot or cluster, "
                    "and a variance needs two. Merge it with a similar one."
                )
        return cls(options.design, sampled, members, tuple(np.unique(strata).tolist()) if classes else ())

    def sample(self, held_out: Array, sums: RegionSums) -> tuple[Array, PlotSample]:
        """The plots that have a residual, and their sample. Unseen plots are set against the map's mean."""
        plots, members = self.sampled.survey.plots, self.members
        unseen = is_unseen(self.sampled.reason[members])
        residual = plots.observed[members] - np.where(unseen, sums.mean, held_out[members])
        stratum = (
            np.searchsorted(self.strata, self.sampled.stratum[members])
            if self.strata
            else np.zeros(len(members), int)
        )
        known = np.isfinite(residual)
        # Where only check plots have residuals, each also stands for those that fitted the model.
        seen, checked = (
            np.bincount(stratum, which, len(sums.stratum_ha)) for which in (~unseen, ~unseen & known)
        )
        weight = np.where(unseen, 1, (seen / np.maximum(checked, 1))[stratum])
        clusters = group_labels(len(plots.ids), plots.clusters)[members]
        sample = PlotSample(plots.observed[members], residual, weight, clusters, stratum)
        if self.name != "purposive":
            self._check(sample.take(known), sums)
        return members, sample

    def _check(self, sample: PlotSample, sums: RegionSums) -> None:
        if (unsampled := 1 - sums.stratum_ha.sum() / sums.area_ha) > MAX_UNSAMPLED:
            raise InputError(
                f"--strata: {unsampled:.1%} of the region's forest lies in no stratum, or in one with no plots. "
                "Merge such strata with similar ones, or leave them out of --region."
            )
        if any(len(set(sample.cluster[sample.stratum == k])) < 2 for k in range(len(sums.stratum_ha))):
            raise InputError(
                "--recipe paper leaves under two check plots in the region or a stratum. Use --recipe robust."
            )


@dataclass(frozen=True)
class Evidence:
    """The plots behind a model that was fitted in this run. `held_out` has an entry for every plot."""

    design: Design
    held_out: Array

    @property
    def placement(self) -> Placement:
        """Where the plots that checked the model lie."""
        survey, checked = self.design.sampled.survey, np.isfinite(self.held_out)
        clusters = group_labels(len(checked), survey.plots.clusters)
        return Placement(positions_m(survey.lon[checked], survey.lat[checked]), clusters[checked])
