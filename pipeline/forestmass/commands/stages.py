"""From a site and a model to the files of a map. `run`, `predict` and `batch` all end here."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from dask.tokenize import tokenize

from forestmass import __version__
from forestmass.errors import InputError
from forestmass.estimate.region import Estimator, Placement
from forestmass.imagery.selection import describe
from forestmass.mapping.design import Design
from forestmass.mapping.grid import pixel_m
from forestmass.mapping.site import Site
from forestmass.mapping.tile import Plan, map_tile
from forestmass.mapping.totals import Totals
from forestmass.model.stored import Model
from forestmass.options.config import input_paths, shareable
from forestmass.options.groups import Settings
from forestmass.report import summary as figures
from forestmass.report.qgis import write_style
from forestmass.report.summary import Summary
from forestmass.report.zone_tables import write_zones
from forestmass.stored import FORMAT, write_json
from forestmass.tables import write_table
from forestmass.tables.writing import Column
from forestmass_tiles.blocks import legal_tile_size
from forestmass_tiles.cog import write_cog
from forestmass_tiles.grid import Array
from forestmass_tiles.publish import PRIVATE, refuse_overwriting, staged_folder
from forestmass_tiles.runner import fill_store, on_threads, raster_work
from forestmass_tiles.store import TileStore

log = logging.getLogger(__name__)
OUTPUTS = ("biomass.tif", "uncertainty.tif", "flags.tif", "views.tif", "tiles.csv", "zones.csv", "zones.gpkg")


@dataclass(frozen=True)
class Workspace:
    """Where a map is made. Tiles stay there after a failure, so that the next run can go on from them."""

    stage: Path
    tiles: Path
    scratch: Path
    warnings: list[str]


@dataclass(frozen=True)
class Evidence:
    """The plots behind a model that was fitted in this run. `held_out` has an entry for every plot."""

    design: Design
    held_out: Array
    placement: Placement
    table: dict[str, Column]


@contextmanager
def workspace(
    out: Path, settings: Settings, *, also_reads: Path | None = None, also_writes: tuple[str, ...] = ()
) -> Iterator[Workspace]:
    """Lock `out`. What the block writes to the stage appears there if it ends well."""
    inputs = [*input_paths(settings), also_reads]
    refuse_overwriting([out / name for name in (*OUTPUTS, *also_writes)], inputs)
    private = out.absolute() / PRIVATE
    with (
        staged_folder(out, inputs, done_with=[private / "tiles"]) as stage,
        figures.recorded_warnings() as warnings,
    ):
        try:
            with raster_work():
                yield Workspace(stage, private / "tiles", private / "unpacked", warnings)
        finally:
            shutil.rmtree(private / "unpacked", ignore_errors=True)


def plan_map(site: Site, model: Model, strata: tuple[float, ...] = ()) -> Plan:
    """What the tiles need. Without a calibration, as for another library's regressor, there is only a map."""
    full = not site.inputs.settings.map_only and model.calibration is not None
    return Plan(site.predictors, site.land, replace(model, training={}), full, strata)


def fingerprint(*parts: object) -> str:
    """A digest of these values, down to the stamps of their files, and of this release."""
    return tokenize(__version__, *parts)


def make_map(
    work: Workspace,
    site: Site,
    model: Model,
    evidence: Evidence | None = None,
    *,
    may_be_empty: bool = False,
    **more: object,
) -> Summary:
    """Write every output of a map, and return its summary, which `more` joins."""
    settings = site.inputs.settings
    plan = plan_map(site, model, evidence.design.strata if evidence else ())
    store = TileStore(
        work.tiles, fingerprint(plan), site.grid, legal_tile_size(settings.tile_size), plan.layers
    )
    shared = site.predictors.share_blocks(store.tile_size)
    reused = fill_store(
        map_tile, plan, store, workers=settings.workers, scheduler=settings.scheduler, shared_blocks=shared
    )
    totals = Totals(plan, store.windows, store.records())
    summary = {"format": FORMAT, **figures.map_summary(totals)}
    if not (summary["area_ha"]["mapped"] or may_be_empty):
        figures.announce(summary)
        raise InputError(
            "No pixel of the region's forest has a clear view and every input. "
            "Add scenes, or check --mask and --region."
        )
    estimator, places = None, None
    if plan.with_uncertainty and summary["area_ha"]["mapped"]:
        estimator, places = _estimate(summary, totals, model, settings, evidence)
    summary |= _provenance(site, model) | {"tiles": {"count": len(store.windows), "reused": reused}} | more

    ranges = on_threads(
        lambda name: write_cog(store, name, work.stage / f"{name}.tif"), list(plan.layers), settings.workers
    )
    write_style(work.stage / "biomass.qml", *ranges[0], model.unit)
    write_table(work.stage / "tiles.csv", totals.tile_table())
    zones = (
        write_zones(work.stage, site.inputs.zones, totals, estimator, places) if site.inputs.zones else None
    )
    figures.announce(summary)
    summary["warnings"] = list(dict.fromkeys(work.warnings))
    write_json(work.stage / "summary.json", summary)
    if estimator:
        from forestmass.report.model_figures import draw_model_figures
        from forestmass.report.page import write_report

        draw_model_figures(work.stage, model.training, model.unit, settings.language)
        write_report(
            work.stage,
            site.grid,
            summary,
            model.training,
            evidence.table if evidence else None,
            zones,
            settings.language,
        )
    return summary


def _estimate(
    summary: Summary, totals: Totals, model: Model, settings: Settings, evidence: Evidence | None
) -> tuple[Estimator, tuple[Array, Array] | None]:
    """Add the estimate to the summary. Returns its estimator, and where the plots of its sample lie."""
    assert model.calibration
    estimator, plots, places, design = (
        Estimator(totals.map_sums(), model.calibration),
        None,
        None,
        "purposive",
    )
    if evidence:
        design, survey = evidence.design.name, evidence.design.sampled.survey
        members, plots = evidence.design.sample(evidence.held_out, estimator.sums)
        known = np.isfinite(plots.residual)
        sample = None if design == "purposive" else plots.take(known)
        estimator = replace(estimator, sample=sample, placement=evidence.placement)
        places = survey.lon[members[known]], survey.lat[members[known]]
    summary |= figures.estimate_summary(estimator, model, design, plots, settings.carbon_fraction)
    return estimator, places


def _provenance(site: Site, model: Model) -> Summary:
    from pyproj import CRS

    scenes, training, grid = site.predictors.scenes, model.training, site.grid
    imagery = describe(scenes) if scenes else None
    return {
        **{key: training[key] for key in ("accuracy", "diagnostics", "trees") if key in training},
        "model": {"recipe": training.get("recipe"), "features": list(model.features)},
        "imagery": imagery,
        "survey": figures.date_gap(imagery, training.get("survey_years")),
        "grid": {
            "crs": CRS(grid.crs).name,
            "width": grid.width,
            "height": grid.height,
            "pixel_m": pixel_m(grid),
        },
        "settings": shareable(site.inputs.settings),
        "versions": figures.versions(),
    }
