"""The steps by which any map is published, whatever made it: rasters, summary and page."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from forestmass.estimate.interval import Quantity
from forestmass.field.survey import Survey
from forestmass.imagery.selection import ITEMS_FILE, items_used
from forestmass.mapping.maps import Mapped
from forestmass.mapping.totals import tile_table
from forestmass.notices import Phrase
from forestmass.options.record import public_names, shareable
from forestmass.reasons import COLOURS
from forestmass.report.head_start import HeadStart
from forestmass.report.plot_list import PlotList
from forestmass.report.qgis import write_style
from forestmass.report.styles import BLUES, SMALL, MapFigure, NamedClasses, Ramp, Style, flag_style
from forestmass.report.summary import Summary, notice_summary, site_summary, sums_summary, versions
from forestmass.report.words import Words, quantity_name
from forestmass.report.zone_tables import DOMAIN_FILES
from forestmass.site import Site
from forestmass.stored import FORMAT, write_json
from forestmass.tables import write_table
from forestmass.tables.writing import Column
from forestmass_tiles.run.runner import on_threads
from forestmass_tiles.write.cog import write_cog


def output_names(rasters: Iterable[str], figures: Iterable[str]) -> tuple[str, ...]:
    """Every file that a publication with these rasters and figures of its own may write."""
    return (
        *(name + suffix for name in (*rasters, "flags", "views") for suffix in (".tif", ".qml")),
        *(f"figures/{name}.png" for name in (*figures, "flags")),
        *("tiles.csv", "summary.json", "report.html", ITEMS_FILE, *DOMAIN_FILES),
    )


@dataclass(frozen=True)
class Publication:
    """A finished map on its way into the folder `stage`. `target` is the user's name for what it shows."""

    stage: Path
    site: Site
    mapped: Mapped
    quantity: Quantity
    target: str
    options: Any
    ahead: HeadStart

    @property
    def words(self) -> Words:
        """The report's language."""
        return Words(self.options.language)

    @property
    def name(self) -> Phrase | str:
        """What is mapped, for titles."""
        return quantity_name(self.quantity, self.target)

    @property
    def flags(self) -> NamedClasses:
        """The style of flags.tif, with the flags that are in use."""
        return flag_style(why for why in COLOURS if self.mapped.totals.ledger.hectares[why] > 0)

    def write_rasters(self, styles: Mapping[str, Style]) -> None:
        """Write each raster with its .qml, and tiles.csv and items.json. Flags and views need no style."""
        store, flags = self.mapped.store, self.flags
        styles = {"flags": flags, "views": Ramp("", colours=BLUES), **styles}
        if "flags" in store.layers:
            named = replace(
                store.layers["flags"],
                colours={flag: (*bytes.fromhex(rgb[1:]), 255) for flag, (_, rgb) in flags.classes.items()},
                tags={
                    f"flag_{flag:02d}": Words("en").text(name) for flag, (name, _) in flags.classes.items()
                },
            )
            store = replace(store, layers={**store.layers, "flags": named})

        def write(name: str) -> None:
            extremes = write_cog(store, name, self.stage / f"{name}.tif")
            write_style(self.stage / f"{name}.qml", styles[name], extremes, self.words)

        on_threads(write, list(store.layers), self.site.workers)
        per_hectare = self.quantity.per_hectare
        tiles = tile_table(self.site.grid, store.windows, self.mapped.records, per_hectare=per_hectare)
        write_table(self.stage / "tiles.csv", tiles)
        if items := items_used(self.site.stack.scenes):
            (self.stage / ITEMS_FILE).write_text(json.dumps(items), "utf-8")

    def write_plots(self, table: Mapping[str, Column], plots: PlotList, survey: Survey) -> Summary:
        """Write plots.csv, which adds each plot's role to `table`. Returns the plots' part of the summary."""
        write_table(self.stage / "plots.csv", survey.in_file_order({**table, **plots.role_column}))
        excluded = len(plots.excluded)
        return {
            "plots": {"used": len(plots.ids) - excluded, "excluded": excluded},
            "plot_roles": plots.by_role,
        }

    def map_summary(self, output: int = 0) -> Summary:
        """The start of the summary: what was mapped, the sum of one of the map's outputs, and the areas."""
        quantity, mapped = self.quantity, self.mapped
        sums = sums_summary(
            mapped.totals, output, per_hectare=quantity.per_hectare, detailed=mapped.job.detailed
        )
        return {
            "format": FORMAT,
            "unit": quantity.unit,
            "target": self.target,
            "quantity": quantity.kind,
        } | sums

    def provenance(self, survey_years: list[float] | None = None) -> Summary:
        """How the map was made, and how to make it again."""
        return site_summary(self.site, survey_years) | {
            "tiles": {"count": len(self.mapped.store.windows), "reused": self.mapped.reused},
            "settings": shareable(self.options),
            "versions": versions(),
        }

    def write_summary(self, summary: Summary) -> Summary:
        """Write summary.json, with the run's audit and its notices so far, and return its content."""
        summary = summary | self.ahead.audit() | notice_summary(public_names(self.options))
        write_json(self.stage / "summary.json", summary)
        return summary

    def write_page(
        self,
        template: str,
        summary: Summary,
        *,
        maps: Mapping[str, MapFigure],
        figures: Mapping[str, bytes] = {},
        **context: Any,
    ) -> None:
        """Write report.html and its figures: those of the head start, `figures`, `maps` and the flags.

        The rasters must be written first. See `render` for the `context` that the shared sections take.
        """
        figures = {**self.ahead.figures(), **figures}  # this waits until the thread has done its imports
        from forestmass.report.map_figures import map_figure
        from forestmass.report.page import render

        if "flags" in self.mapped.store.layers:
            maps = {"flags": MapFigure("flags", self.flags, dots=SMALL), **maps}
        shown = [replace(each, plots=None) if self.options.hide_plots else each for each in maps.values()]
        draw = partial(map_figure, self.stage, grid=self.site.grid, words=self.words)
        figures |= zip(maps, on_threads(draw, shown, self.site.workers), strict=True)
        (self.stage / "figures").mkdir(exist_ok=True)
        for name, png in figures.items():
            (self.stage / "figures" / f"{name}.png").write_bytes(png)
        has_items = (self.stage / ITEMS_FILE).exists()
        page = render(
            template,
            summary,
            self.site.grid,
            figures,
            self.words,
            name=self.name,
            has_items=has_items,
            **context,
        )
        (self.stage / "report.html").write_bytes(page.encode(errors="replace"))
