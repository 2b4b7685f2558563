"""The fifth stage of a run: from a map's sums and the plots to estimates."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from forestmass.estimate.design_based import PlotSample
from forestmass.estimate.region import Estimator, RegionSums
from forestmass.estimate.zones import ZoneSums, estimate_zones
from forestmass.field.vectors import Polygons
from forestmass.mapping.design import Evidence
from forestmass.mapping.maps import Mapped
from forestmass.mapping.site import Site
from forestmass.model.stored import Model
from forestmass.options.estimate import EstimateOptions
from forestmass_tiles.grid import LONLAT, Array, reproject


@dataclass(frozen=True)
class Estimates:
    """The estimates of one map."""

    estimator: Estimator
    design: str
    plots: PlotSample | None
    zones: dict[str, Array] | None
    carbon_fraction: float


def estimate_map(
    site: Site, mapped: Mapped, model: Model, evidence: Evidence | None, options: EstimateOptions
) -> Estimates | None:
    """None for a bare or an empty map. Without `evidence`, the model was fitted in an earlier run."""
    totals, region = mapped.totals, mapped.totals.region
    if not (mapped.job.detailed and totals.ledger.mapped and model.calibration):
        return None
    stratum_ha = region.forest_ha
    if evidence and totals.strata:
        areas = dict(zip(totals.strata.codes.tolist(), totals.strata.sums.forest_ha, strict=True))
        stratum_ha = np.array([areas.get(code, 0.0) for code in evidence.design.strata])
    sums = RegionSums(
        float(region.total[0, 0]),
        totals.ledger.mapped,
        totals.ledger.no_data,
        totals.pixel_ha,
        stratum_ha,
        region.mean_features[0],
        totals.ground_m,
    )
    estimator, plots, design, inside = Estimator(sums, model.calibration), None, "purposive", {}
    if evidence:
        design, survey = evidence.design.name, evidence.design.sampled.survey
        members, plots = evidence.design.sample(evidence.held_out, sums)
        known = np.isfinite(plots.residual)
        sample = None if design == "purposive" else plots.take(known)
        estimator = replace(estimator, sample=sample, placement=evidence.placement)
        if isinstance(site.boundaries.zones, Polygons):
            inside = _plots_by_zone(
                site.boundaries.zones, survey.lon[members[known]], survey.lat[members[known]]
            )
    zones = None
    if totals.zones:
        parts = totals.zones.sums
        zones = estimate_zones(
            estimator, ZoneSums(parts.total[0], parts.mapped_ha, parts.unseen_ha, parts.mean_features), inside
        )
        zones["plots"] = np.array([len(inside.get(zone, ())) for zone in range(len(parts.mapped_ha))])
    return Estimates(estimator, design, plots, zones, options.carbon_fraction)


def _plots_by_zone(zones: Polygons, lon: Array, lat: Array) -> dict[int, Array]:
    points = shapely.points(*reproject(LONLAT, zones.crs.to_wkt(), lon, lat))
    zone, plot = shapely.STRtree(points).query(zones.geometry, "intersects")
    distinct, first = np.unique(zone, return_index=True)
    return dict(zip(distinct.tolist(), np.split(plot, first[1:]), strict=False))
