"""The figures of summary.json, and the lines that tell the user of them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from importlib.metadata import version
from typing import Any

import numpy as np
import rasterio

from forestmass import __version__
from forestmass.estimate.design_based import Sample
from forestmass.estimate.interval import LEVEL, Mean
from forestmass.estimate.region import Estimator
from forestmass.mapping.totals import Totals
from forestmass.model.stored import Model
from forestmass.reasons import Reason

log = logging.getLogger(__name__)
Summary = dict[str, Any]
CO2_PER_CARBON = 44 / 12
MAX_GAP_YEARS = 2
NOTABLE_SHARE = 0.1


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """The warnings logged meanwhile, so that they travel with the results."""
    messages: list[str] = []

    def record(entry: logging.LogRecord) -> bool:
        messages.append(entry.getMessage())
        return False

    handler, logger = logging.Handler(logging.WARNING), logging.getLogger("forestmass")
    handler.addFilter(record)
    # Any handler switches off Python's own fallback, which shows warnings where logging is not set up.
    handlers = [handler] if logger.hasHandlers() or not logging.lastResort else [handler, logging.lastResort]
    for each in handlers:
        logger.addHandler(each)
    try:
        yield messages
    finally:
        for each in handlers:
            logger.removeHandler(each)


def map_summary(totals: Totals) -> Summary:
    """The map's own figures."""
    model, ledger = totals.plan.model, totals.ledger
    total, unlike_total = totals.sum("total", 2).tolist()
    summary = {
        "unit": model.unit,
        "target": model.target,
        "map_total": total if model.per_hectare else None,
        "map_mean": total / ledger.mapped if ledger.mapped else None,
        "area_ha": ledger.areas(),
        "ledger": ledger.by_reason(),
    }
    if totals.plan.with_uncertainty and ledger.mapped:
        summary["outside_applicability"] = {
            "area_share": float(ledger.hectares[Reason.OUTSIDE_APPLICABILITY] / ledger.mapped),
            "total_share": unlike_total / total if total and model.per_hectare else None,
        }
    return summary


def estimate_summary(
    estimator: Estimator, model: Model, design: str, plots: Sample | None, carbon: float
) -> Summary:
    """The estimate, what the plots alone would give, and the carbon. `plots` are those in the region."""
    area, mean = estimator.sums.area_ha, estimator.estimate()
    method = "model-based" if estimator.sample is None else f"design-based ({design})"
    estimate: Summary = _interval(mean, area, model) | {"level": LEVEL, "area_ha": area, "method": method}
    summary: Summary = {
        "estimate": estimate,
        "design": design,
        "error_sources": _error_sources(estimator, model),
    }
    if plots is not None and len(set(plots.cluster)) > 1:
        alone, count = estimator.plots_alone(plots), len(plots.observed)
        # More plots do nothing for the tree equation's share of the error.
        sampling = [m.variance - estimator.equation_variance(m.value) for m in (alone, mean)]
        more = round(count * (sampling[0] / sampling[1] - 1)) if sampling[1] > 0 else None
        summary["plots_alone"] = _interval(alone, area, model) | {
            "n": count,
            "more_plots_for_same_precision": more,
        }
    if model.unit == "t/ha" and not any(word in model.target.lower() for word in ("carbon", "碳")):
        summary["carbon"] = {"fraction": carbon} | {
            name: {key: estimate[key] * factor for key in ("total", "low", "high")}
            for name, factor in (("carbon_t", carbon), ("co2e_t", carbon * CO2_PER_CARBON))
        }
    return summary


def _interval(mean: Mean, area_ha: float, model: Model) -> Summary:
    size, floor = area_ha if model.per_hectare else 1, model.network.floor
    value, low, high = (v if floor is None else max(v, floor) for v in (mean.value, *mean.bounds))
    total = value * size if model.per_hectare else None
    return {
        "total": total,
        "mean": value,
        "se": mean.variance**0.5 * size,
        "low": low * size,
        "high": high * size,
        "df": mean.df,
    }


def _error_sources(estimator: Estimator, model: Model) -> Summary:
    sampled, fitted = estimator.sample is not None, estimator.calibration.equation_se is not None
    sources = {
        "sampling": sampled or None,
        "model_fit": None if sampled else True,
        "correlated_error": None if sampled else True,
        "unseen_ground": estimator.sums.unseen_ha > 0 or None,
        "equation_coefficients": fitted if model.per_hectare else None,
        "plot_selection": None if sampled else False,
        "equation_choice": False if model.per_hectare else None,
        "measurement_bias": False,
        "forest_area": False,
        "change_since_survey": False,
        "carbon_fraction": False if model.unit == "t/ha" else None,
    }
    return {
        "included": [name for name, included in sources.items() if included],
        "not_included": [name for name, included in sources.items() if included is False],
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


def announce(summary: Summary) -> None:
    """Log the result, and what casts doubt on it."""
    area, unit, estimate = summary["area_ha"], summary["unit"], summary.get("estimate")
    whole = unit.removesuffix("/ha")
    reasons = [
        f"{name.replace('_', ' ')} {ha:,.1f}"
        for group in summary["ledger"].values()
        for name, ha in group.items()
        if ha
    ]
    log.info(
        "Area (ha): region %s, %s",
        f"{area['region']:,.1f}",
        ", ".join([f"mapped {area['mapped']:,.1f}", *reasons]),
    )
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
