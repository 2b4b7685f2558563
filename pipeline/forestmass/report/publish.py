"""The last stage: the files of a finished map. `run`, `predict` and `batch` all end here."""

from pathlib import Path

from forestmass.mapping.estimation import Estimates
from forestmass.mapping.fitting import Fitted
from forestmass.mapping.maps import Mapped
from forestmass.mapping.site import Site
from forestmass.mapping.totals import tile_table
from forestmass.model.stored import Model
from forestmass.notices import collected
from forestmass.options.commands import BatchOptions, RunOptions
from forestmass.report.estimates import estimate_summary
from forestmass.report.qgis import write_style
from forestmass.report.summary import Summary, announce, map_summary, provenance
from forestmass.report.zone_tables import DOMAIN_FILES, write_domain_tables
from forestmass.stored import FORMAT, write_json
from forestmass.tables import write_table
from forestmass_tiles.cog import write_cog
from forestmass_tiles.runner import on_threads

MAP_FILES = (
    *("biomass.tif", "biomass.qml", "uncertainty.tif", "flags.tif", "views.tif"),
    *("tiles.csv", "summary.json", "report.html", *DOMAIN_FILES),
)
RUN_FILES = (*MAP_FILES, "plots.csv", "model.json")


def publish_map(
    stage: Path,
    site: Site,
    source: Fitted | Model,
    mapped: Mapped,
    estimates: Estimates | None,
    options: RunOptions | BatchOptions,
    **more: object,
) -> Summary:
    """Write every output into `stage`, and return the summary, which `more` joins."""
    fitted, model = (source, source.model) if isinstance(source, Fitted) else (None, source)
    store = mapped.store
    summary = {"format": FORMAT, **map_summary(mapped, model)}
    if estimates:
        summary |= estimate_summary(estimates, model)
    summary |= provenance(site, model, options) | {
        "tiles": {"count": len(store.windows), "reused": mapped.reused}
    }
    if fitted:
        model.save(stage)
        write_table(stage / "plots.csv", fitted.table)
        used = model.training["plots"]
        summary["plots"] = {"used": used, "excluded": len(fitted.table["plot_id"]) - used}
    summary |= more
    ranges = on_threads(
        lambda name: write_cog(store, name, stage / f"{name}.tif"), list(store.layers), site.workers
    )
    write_style(stage / "biomass.qml", *ranges[0], model.unit)
    write_table(
        stage / "tiles.csv",
        tile_table(site.grid, store.windows, mapped.records, per_hectare=model.per_hectare),
    )
    tables = write_domain_tables(stage, site, mapped.totals, model, estimates)
    announce(summary, mapped.totals.ledger)
    summary["warnings"] = [notice.text() for notice in collected() if notice.kind == "warning"]
    write_json(stage / "summary.json", summary)
    if estimates:
        from forestmass.report.model_figures import draw_model_figures
        from forestmass.report.page import write_report

        draw_model_figures(stage, model.training, model.unit, options.language)
        plots = fitted.table if fitted else None
        write_report(stage, site.grid, summary, model.training, plots, tables.get("zones"), options.language)
    return summary
