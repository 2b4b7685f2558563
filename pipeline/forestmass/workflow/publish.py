"""The last stage: a result's rasters, tables, summary and page, written into the staging folder."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from forestmass.imagery.selection import ITEMS_FILE, items_used
from forestmass.mapping.ready_map import MAP
from forestmass.mapping.totals import tile_table
from forestmass.model.provenance import provenance_column
from forestmass.network.folds import NEVER
from forestmass.options.commands import MapOptions
from forestmass.options.record import public_names
from forestmass.report.console import announce
from forestmass.report.map_parts import parts_of
from forestmass.report.plot_list import PlotList
from forestmass.report.qgis import QGIS_FILES, RasterFile, write_for_qgis
from forestmass.report.styles import MapZones, map_figures, raster_styles, with_flag_names
from forestmass.report.summary import Summary, notice_summary
from forestmass.report.words import Words, quantity_name
from forestmass.report.workbook import WORKBOOK_FILE, write_workbook
from forestmass.report.workbook.plots import PlotRows
from forestmass.report.zone_tables import DOMAIN_FILES, tables_add_up, write_domain_tables
from forestmass.stored import write_json
from forestmass.tables import write_table
from forestmass.tables.writing import Column
from forestmass.workflow.estimate import Result
from forestmass.workflow.fit import AtPlots, Fitted
from forestmass.workflow.head_start import HeadStart
from forestmass.workflow.summary import summarise
from forestmass_tiles.run.runner import on_threads, on_workers
from forestmass_tiles.write.sheets import Store, write_raster

_RASTERS = {"assess": (MAP,), "change": ("change", "significant", "disturbed", "before", "after")}
_MODEL_RASTERS = ("biomass", "uncertainty")
_FIGURES = ("map", "flags", "accuracy", "error_by_class", "importance")
_PAGES = {"assess": "assess.html", "change": "change.html"}


def output_names(options: MapOptions) -> list[str]:
    """Every file that a command may write, so that one in the way is refused before any work."""
    rasters = _RASTERS.get(options.command, _MODEL_RASTERS)
    names = [name + suffix for name in (*rasters, "flags", "views") for suffix in (".tif", ".qml")]
    names += [f"figures/{name}.png" for name in (*rasters, *_FIGURES)]
    names += ["tiles.csv", "summary.json", "report.html", WORKBOOK_FILE, ITEMS_FILE]
    names += [*DOMAIN_FILES, *QGIS_FILES]
    if options.command in ("run", "change", "assess"):
        names += ["plots.csv", "species.csv"]
    if options.command in ("run", "change"):
        names.append("model.json")
    return names


def publish(stage: Path, result: Result, options: MapOptions, ahead: HeadStart, more: Summary) -> Summary:
    """Write every output into `stage`. Returns the summary, with `more` added to it."""
    fitted, totals = result.fitted, result.mapped.totals
    words = Words(options.language, fitted.variant)
    if not fitted.has_map:  # the tables' sums of the map are then blank, and not zero
        totals = totals.recast(np.zeros(1), np.nan)
    name, plots = quantity_name(fitted.quantity, fitted.target), None
    styles = raster_styles(name, fitted.quantity.unit, fitted.record.get("observed", ()), totals.ledger)
    rasters = _write_rasters(stage, result) if fitted.has_map else {}
    tables = write_domain_tables(stage, fitted.site, totals, fitted.quantity, result.estimates)
    if at_plots := fitted.at_plots:
        estimate = next(filter(None, result.estimates.values()), None)
        plots = PlotList.of(at_plots.visits.plots, estimate, at_plots.visits.used, has_map=fitted.has_map)
        columns = _plot_columns(fitted, at_plots) | plots.role_column
        write_table(stage / "plots.csv", at_plots.visits.survey.in_file_order(columns))
        if (trees := at_plots.visits.survey.trees) and trees.species:
            write_table(stage / "species.csv", trees.species)
    shown = None if options.hide_plots else plots
    if rasters:
        calibration = fitted.model and fitted.model.calibration
        write_for_qgis(
            stage,
            fitted.site,
            rasters,
            styles,
            words,
            title=options.title,
            intervals=calibration.pixels if calibration else None,
            tables=tables,
            plots=shown,
        )
    if fitted.model and (fitted.at_plots or fitted.lidar):  # it was fitted in this run
        fitted.model.save(stage)
    figures = ahead.figures()  # this also waits for the report's imports
    summary = summarise(result, plots, options) | more
    if result.estimates:
        summary["tables_add_up"] = tables_add_up(tables, result.estimates)
    announce(summary, totals.ledger)
    summary |= ahead.audit() | notice_summary(public_names(options))
    write_json(stage / "summary.json", summary)
    if not result.estimates:
        return summary
    listed = _plot_rows(result, plots, options)
    write_workbook(stage / WORKBOOK_FILE, summary, result.estimates, tables, listed, words, name)
    from forestmass.report.map_figures import map_figure
    from forestmass.report.page import render

    zones = MapZones(fitted.site.boundaries, totals.zones) if totals.zones else None
    maps = map_figures({name: styles[name] for name in rasters}, shown, zones)
    paths = {name: stage / raster.file for name, raster in rasters.items()}
    draw = partial(map_figure, paths, grid=fitted.site.grid, parts=parts_of(fitted.site), words=words)
    figures = figures | dict(zip(maps, on_threads(draw, list(maps.values()), options.workers), strict=True))
    for figure, png in figures.items():
        (stage / "figures").mkdir(exist_ok=True)
        (stage / "figures" / f"{figure}.png").write_bytes(png)
    page = render(
        _PAGES.get(options.command, "report.html"),
        summary,
        fitted.site.grid,
        figures,
        words,
        name=name,
        plots=plots,
        tables=tables,
        training=fitted.record,
        level=fitted.quantity.level,
        files={name: raster.file for name, raster in rasters.items()},
        has_items=(stage / ITEMS_FILE).exists(),
    )
    (stage / "report.html").write_bytes(page.encode(errors="replace"))
    return summary


def _write_rasters(stage: Path, result: Result) -> dict[str, RasterFile]:
    """Write the rasters, and the tiles and STAC Items that they were made from. Only this names their files."""
    site, store = result.fitted.site, result.mapped.store
    if "flags" in store.layers:
        flags = with_flag_names(store.layers["flags"], result.mapped.totals.ledger)
        store = replace(store, layers={**store.layers, "flags": flags})

    written = on_workers(partial(_write_raster, store, stage), list(store.layers), site.workers, group=1)
    rasters = dict(zip(store.layers, written, strict=True))
    per_hectare = result.fitted.quantity.per_hectare
    tiles = tile_table(site.grid, store.windows, result.mapped.records, per_hectare=per_hectare)
    write_table(stage / "tiles.csv", tiles)
    if items := items_used(site.stack.scenes):
        (stage / ITEMS_FILE).write_text(json.dumps(items, default=dict), "utf-8")
    return rasters


def _write_raster(store: Store, stage: Path, name: str) -> RasterFile:
    path, extremes = write_raster(store, name, stage / f"{name}.tif")
    return RasterFile(path.name, extremes)


def _plot_rows(result: Result, plots: PlotList | None, options: MapOptions) -> PlotRows | None:
    if not (plots and (at_plots := result.fitted.at_plots)):
        return None
    strata, planned = result.mapped.totals.strata, at_plots.design.planned
    names: dict[float, str] = {code: each.name for code, each in planned.strata.items()} if planned else {}
    return PlotRows(
        at_plots.visits.survey,
        plots.roles,
        at_plots.predicted if result.fitted.has_map else None,
        dict(zip(strata.codes.tolist(), strata.names, strict=True)) if strata else names,
        hide_places=options.hide_plots,
    )


def _plot_columns(fitted: Fitted, at_plots: AtPlots) -> dict[str, Column]:
    """plots.csv, but for each plot's role."""
    visits, plots = at_plots.visits, at_plots.visits.plots
    columns, suffixes = plots.columns(), [date and f"_{date}" for date in visits.by_date]
    if MAP in fitted.job.rasters:
        columns[MAP] = at_plots.predicted[:, 0]  # in the plots' unit
    columns |= {f"observed{suffix}": visits.survey.observed[:, at] for at, suffix in enumerate(suffixes)}
    if at_plots.fold is not None:
        columns |= {f"predicted{suffix}": at_plots.predicted[:, at] for at, suffix in enumerate(suffixes)}
        columns["fold"] = np.where(at_plots.fold == NEVER, np.array(None), at_plots.fold)
    columns |= {"in_region": plots.in_region.astype(int), "excluded": plots.excluded()}
    if "predicted" in columns:  # such a table can be given to `train`
        columns |= provenance_column(fitted.site.stack.scenes, plots.features, plots.survey.plots)
    return columns
