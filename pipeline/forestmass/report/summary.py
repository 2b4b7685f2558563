"""The figures of summary.json, and the lines that tell the user of them."""

import logging
from datetime import date
from importlib.metadata import version
from typing import Any

import numpy as np
import rasterio
from pyproj import CRS

from forestmass import __version__
from forestmass.estimate.ledger import Ledger
from forestmass.imagery.selection import describe
from forestmass.mapping.grid import pixel_m
from forestmass.mapping.maps import Mapped
from forestmass.mapping.site import Site
from forestmass.model.stored import Model
from forestmass.options.common import CommandOptions
from forestmass.options.record import shareable

log = logging.getLogger(__name__)
Summary = dict[str, Any]
MAX_GAP_YEARS = 2
NOTABLE_SHARE = 0.1


def map_summary(mapped: Mapped, model: Model) -> Summary:
    """The map's own figures."""
    ledger, sums = mapped.totals.ledger, mapped.totals.region
    total, unlike_total = float(sums.total[0, 0]), float(mapped.totals.unlike_total[0])
    summary: Summary = {
        "unit": model.unit,
        "target": model.target,
        "map_total": total if model.per_hectare else None,
        "map_mean": total / ledger.mapped if ledger.mapped else None,
        "area_ha": ledger.areas(),
        "ledger": ledger.by_reason(),
    }
    if mapped.job.detailed and ledger.mapped:
        summary["outside_applicability"] = {
            "area_share": float(sums.unlike_ha[0] / ledger.mapped),
            "total_share": unlike_total / total if total and model.per_hectare else None,
        }
    return summary


def provenance(site: Site, model: Model, options: CommandOptions) -> Summary:
    """How the result was made."""
    scenes, training, grid = site.stack.scenes, model.training, site.grid
    imagery = describe(scenes) if scenes else None
    return {
        **{key: training[key] for key in ("accuracy", "diagnostics", "trees") if key in training},
        "model": {"recipe": training.get("recipe"), "features": list(model.features)},
        "imagery": imagery,
        "survey": date_gap(imagery, training.get("survey_years")),
        "grid": {
            "crs": CRS(grid.crs).name,
            "width": grid.width,
            "height": grid.height,
            "pixel_m": pixel_m(grid),
        },
        "settings": shareable(options),
        "versions": versions(),
    }


def date_gap(imagery: Summary | None, survey_years: list[float] | None) -> Summary:
    """The survey's dates, and the most years between any of them and the imagery."""
    gap = None
    if imagery and imagery["dates"] and survey_years:
        first, last = (
            day.year + (day.timetuple().tm_yday - 0.5) / 365.25
            for day in map(date.fromisoformat, imagery["dates"])
        )
        gap = max(first - survey_years[0], survey_years[1] - last, 0)
        if gap > MAX_GAP_YEARS:
            log.warning(
                "Up to %.1f years lie between the survey and the imagery: "
                "growth and felling since are not in the interval",
                gap,
            )
    return {"years": survey_years, "gap_years": gap, "gap_flagged": bool(gap and gap > MAX_GAP_YEARS)}


def versions() -> dict[str, str]:
    """Of the software that decides the numbers."""
    return {
        "forestmass": __version__,
        "numpy": np.__version__,
        "gdal": rasterio.__gdal_version__,
        "pyproj": version("pyproj"),
    }


def announce(summary: Summary, ledger: Ledger) -> None:
    """Log the result, and what casts doubt on it."""
    area, unit, estimate = summary["area_ha"], summary["unit"], summary.get("estimate")
    whole = unit.removesuffix("/ha")
    log.info("Area (ha): %s", ledger.listed())
    if not area["mapped"]:
        return
    total = "" if summary["map_total"] is None else f", sum {summary['map_total']:,.0f} {whole}"
    log.info("Map: mean %.2f %s%s", summary["map_mean"], unit, total)
    unseen = area["no_data"] / (area["mapped"] + area["no_data"])
    if unseen > (NOTABLE_SHARE if estimate else 0):
        log.warning(
            "%s ha (%.1f%% of the forest) have no data. The map's sum leaves them out; %s",
            *(f"{area['no_data']:,.1f}", 100 * unseen),
            "the estimate allows for them" if estimate else "only the estimate of a full run allows for them",
        )
    if not estimate:
        return
    if (unlike := summary["outside_applicability"]["area_share"]) > NOTABLE_SHARE:
        log.warning(
            "%.0f%% of the map is unlike any plot (outside the area of applicability): see flags.tif",
            100 * unlike,
        )
    value, digits = (estimate["mean"], 2) if estimate["total"] is None else (estimate["total"], 0)
    value, low, high = (f"{number:,.{digits}f}" for number in (value, estimate["low"], estimate["high"]))
    log.info("Estimate: %s %s, 95%% interval %s to %s, %s", value, whole, low, high, estimate["method"])
    if estimate["method"] == "model-based":
        log.info("That interval assumes that the plots represent the forest. For random plots, see --design")
