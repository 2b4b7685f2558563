"""The estimates in summary.json."""

from typing import Any

from forestmass.estimate.interval import LEVEL, Mean
from forestmass.estimate.region import Estimator
from forestmass.mapping.estimation import Estimates
from forestmass.model.stored import Model

Summary = dict[str, Any]
CO2_PER_CARBON = 44 / 12


def estimate_summary(estimates: Estimates, model: Model) -> Summary:
    """The estimate, what the plots alone would give, and the carbon."""
    estimator, design, plots, carbon = (
        estimates.estimator,
        estimates.design,
        estimates.plots,
        estimates.carbon_fraction,
    )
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
