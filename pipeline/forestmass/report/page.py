"""report.html: one offline file that a forester can hand on."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined

from forestmass.estimate.sample import MIN_SAMPLE
from forestmass.lidar.footprints import exclusion
from forestmass.notices import Phrase, phrase
from forestmass.report.estimates import precision_verdict, reached
from forestmass.report.formats import decimals_for, number, percent, survey_date
from forestmass.report.map_zones import keyed
from forestmass.report.model_figures import MAX_BARS, error_by_class
from forestmass.report.plot_list import PlotList
from forestmass.report.rounding import Rounded
from forestmass.report.summary import Summary, as_phrase
from forestmass.report.words import Words, label, with_unit
from forestmass.report.zone_tables import Tables
from forestmass.tables.writing import Column
from forestmass_tiles.compiler import cache_folder
from forestmass_tiles.grid import LONLAT, Grid

MAX_ROWS = 30  # of any list that grows with the inputs
MAX_FRONT_ZONES = 8  # more would crowd the map off the first page
MASS_UNITS = {"carbon_t": "t C", "co2e_t": "t CO₂e"}
Row = dict[str, Any]
_PAGES = Environment(
    loader=PackageLoader("forestmass.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters["number"] = number
with suppress(OSError):  # with nowhere to keep them, the templates are compiled for each run
    _PAGES.bytecode_cache = FileSystemBytecodeCache(str(cache_folder()))


def compile_shared_templates() -> None:
    """Do now what `render` would do first."""
    for name in ("base", "front", "parts", "estimate", "evidence", "records", "trees"):
        _PAGES.get_template(f"{name}.html")


def render(
    template: str,
    summary: Summary,
    grid: Grid,
    figures: Mapping[str, bytes],
    words: Words,
    *,
    name: Phrase | str,
    plots: PlotList | None = None,
    tables: Tables = {},  # noqa: B006 (never changed)
    **context: Any,
) -> str:
    """A page. `name` says what is mapped, and `plots` is None where a model was fitted in an earlier run."""
    helpers: tuple[Callable[..., Any], ...] = (
        decimals_for,
        number,
        percent,
        survey_date,
        with_unit,
        label,
        phrase,
        error_by_class,
        keyed,
        exclusion,
    )
    helpers += (precision_verdict, reached)
    unit, has_carbon = summary["unit"], "carbon" in (summary.get("change") or summary)
    return _PAGES.get_template(template).render(
        {function.__name__: function for function in helpers},
        s=summary,
        say=words,
        name=name,
        quantity=words.heading(name),
        unit=words.unit(unit),
        total_unit=unit.removesuffix("/ha"),
        has_map=summary["map_mean"] is not None,
        has_total=unit.endswith("/ha"),
        ha=words("page.hectare"),
        fine=decimals_for(
            summary.get("accuracy", {}).get("rmse") or summary.get("plots_sd") or summary["map_mean"]
        ),
        max_rows=MAX_ROWS,
        max_bars=MAX_BARS,
        min_sample=MIN_SAMPLE,
        mass_units=MASS_UNITS,
        masses=[kind for kind in MASS_UNITS if has_carbon and kind != f"{summary['quantity']}_t"],
        picked=lambda row, keys: [row[key] for key in keys],
        rounded=Rounded,
        estimated=lambda key: _estimated(summary, key),
        compared=lambda key: _compared(summary, key),
        notices={
            kind: [words.text(as_phrase(each)) for each in summary["notices"] if each["kind"] == kind]
            for kind in ("warning", "assumption")
        },
        extent=_extent(grid, words),
        plots=plots,
        tables={kind: _shown_rows(table) for kind, table in tables.items()},
        images={name: b64encode(png).decode() for name, png in figures.items()},
        **context,
    )


def _estimated(summary: Summary, key: str) -> Row:
    """The estimate under `key` with its details, which for "estimate" stand beside it in the summary.

    `value` is its total, or its mean if it has none; `decimals` suit that and its bounds.
    """
    found: Row = (summary if key == "estimate" else {}) | summary[key]
    if found["total"] is None:
        size = summary.get("accuracy", {}).get("rmse") or found["se"]
        return found | {"value": found["mean"], "decimals": decimals_for(size)}
    return found | {"value": found["total"], "decimals": decimals_for(max(-found["low"], found["high"]))}


def _compared(summary: Summary, key: str) -> list[Row]:
    """The plots alone, the map and the estimate. `marks` place value, low and high on one axis, in per cent."""
    estimate = _estimated(summary, key)
    rows: dict[str, Any] = {
        "plots_alone": estimate.get("plots_alone"),
        "map": {"total": summary["map_total"], "mean": summary["map_mean"]},
        "estimate": summary[key],
    }
    keys = ("mean" if estimate["total"] is None else "total", "low", "high")
    values = {name: np.array([row[key] for key in keys if key in row]) for name, row in rows.items() if row}
    every = np.concatenate(list(values.values()))
    return [
        {
            **rows[name],
            "name": name,
            "area_ha": summary["area_ha"]["mapped"] if name == "map" else estimate["area_ha"],
            "marks": (100 * (each - every.min()) / (np.ptp(every) or 1)).round(1).tolist(),
        }
        for name, each in values.items()
    ]


def _extent(grid: Grid, words: Words) -> dict[str, str]:
    """The edges of the map in degrees."""
    lon, lat = grid.outline(LONLAT)
    lon = np.unwrap(lon, period=360)
    west, east = map(words.longitude, (lon.min(), lon.max()))
    south, north = map(words.latitude, (lat.min(), lat.max()))
    return {"west": west, "east": east, "south": south, "north": north}


def _shown_rows(table: Mapping[str, Column]) -> Row:
    """A table's `count` of domains, its first `rows`, those with most forest, and any row `beyond` the mask."""
    names = next(iter(table.values()))

    def rows(places: Iterable[int]) -> list[Row]:
        return [
            {"name": names[at], "row": at} | {header: column[at] for header, column in table.items()}
            for at in places
        ]

    count = len(names) - (table["method"][-1] == "beyond mask" if "method" in table else 0)
    forest = (np.asarray(table["mapped_ha"]) + np.asarray(table["no_data_ha"]))[:count]
    largest = np.argsort(-forest, kind="stable")[: min(MAX_FRONT_ZONES, np.count_nonzero(forest))]
    return {
        "count": count,
        "rows": rows(range(min(count, MAX_ROWS))),
        "largest": rows(sorted(largest)),
        "beyond": rows(range(count, len(names))),
    }
