"""report.html: one offline file that a forester can hand on."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from forestmass.reasons import LEGEND
from forestmass.report.formats import decimals_for, number, percent, survey_date
from forestmass.report.map_figures import draw_maps
from forestmass.report.model_figures import MAX_BARS, error_by_class
from forestmass.report.words import Words, with_unit
from forestmass.tables.writing import Column
from forestmass_tiles.grid import LONLAT, Array, Grid

MAX_ROWS = 30  # of any list that grows with the inputs
Row = dict[str, Any]


def write_report(
    folder: Path,
    grid: Grid,
    summary: Mapping[str, Any],
    training: Mapping[str, Any],
    plots: Mapping[str, Column] | None,
    zones: Mapping[str, Column] | None,
    language: str,
) -> None:
    """Write the page and its maps into `folder`, which holds the rasters and `draw_model_figures`' work.

    `plots` is None where the model was fitted in an earlier run.
    """
    words, unit = Words(language), summary["unit"]
    draw_maps(folder, grid, summary["target"], unit, plots, words)
    pages = Environment(
        loader=PackageLoader("forestmass.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # the page is rendered once
    )
    page = pages.get_template("report.html").render(
        {function.__name__: function for function in (decimals_for, number, percent, survey_date, with_unit)},
        s=summary,
        say=words,
        unit=words.unit(unit),
        total_unit=unit.removesuffix("/ha"),
        max_rows=MAX_ROWS,
        max_bars=MAX_BARS,
        comparison=_comparison(summary),
        notices=[words.translate(notice) for notice in _notices(summary)],
        extent=_extent(grid, words),
        classes=error_by_class(training),
        reasons={reason.name.lower(): words.label(label) for reason, (label, _) in LEGEND.items()},
        plots=plots and _plots(plots),
        zones=zones and {"count": len(zones["zone"]), "rows": _rows(zones, np.arange(len(zones["zone"])))},
        images={path.stem: b64encode(path.read_bytes()).decode() for path in folder.glob("figures/*.png")},
    )
    (folder / "report.html").write_bytes(page.encode(errors="replace"))


def _comparison(summary: Mapping[str, Any]) -> list[Row]:
    """The plots alone, the map and the estimate. `marks` place value, low and high on one axis, in per cent."""
    estimate = summary["estimate"]
    rows = {
        "plots_alone": summary.get("plots_alone"),
        "map": {"total": summary["map_total"], "mean": summary["map_mean"]},
        "estimate": estimate,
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


def _notices(summary: Mapping[str, Any]) -> list[str]:
    """The run's warnings, and those that a saved model brings of its trees."""
    told, of_trees = summary["warnings"], summary.get("trees", {}).get("warnings", [])
    return [
        *(f"model.json: {warning}" for warning in of_trees if not any(warning in each for each in told)),
        *told,
    ]


def _extent(grid: Grid, words: Words) -> dict[str, str]:
    """The edges of the map in degrees."""

    def degrees(value: float, positive: str, negative: str) -> str:
        return words(f"degrees.{positive if value >= 0 else negative}", value=f"{abs(value):.3f}")

    lon, lat = grid.outline(LONLAT)
    lon = np.unwrap(lon, period=360)
    west, east = (degrees((value + 180) % 360 - 180, "east", "west") for value in (lon.min(), lon.max()))
    south, north = (degrees(value, "north", "south") for value in (lat.min(), lat.max()))
    return {"west": west, "east": east, "south": south, "north": north}


def _plots(plots: Mapping[str, Column]) -> Row:
    why = np.asarray(plots["excluded"])
    return {
        "clustered": "cluster" in plots,
        "tally": Counter(why[why != ""].tolist()).most_common(),
        "excluded": _rows(plots, np.flatnonzero(why != "")),
    }


def _rows(table: Mapping[str, Column], which: Array) -> list[Row]:
    return [{name: column[index] for name, column in table.items()} for index in which[:MAX_ROWS].tolist()]
