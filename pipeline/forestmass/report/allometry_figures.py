"""The residuals of tree equations."""

from collections.abc import Mapping
from pathlib import Path

from forestmass.field.tree_equation import Floats
from forestmass.report.canvas import GREY, drawing, log_scale, scatter


def draw_residuals(path: Path, dbh_cm: Floats, mass_kg: Floats, predicted_kg: Mapping[str, Floats]) -> None:
    """A column for each titled prediction: weighed against predicted mass, and their ratio against DBH."""
    count = len(predicted_kg)
    with drawing(path, (0.6 + 3.3 * count, 6.2), rows=2, columns=count) as panels:
        uppers, lowers = panels[:count], panels[count:]
        span = (mass_kg.min(), mass_kg.max())
        for (title, predicted), upper, lower in zip(predicted_kg.items(), uppers, lowers, strict=True):
            scatter(upper, predicted, mass_kg)
            upper.plot(span, span, color=GREY, linewidth=0.8)
            upper.set(title=title, xlabel="Predicted (kg)", ylabel="Weighed (kg)")
            log_scale(upper, "x")
            log_scale(upper, "y")
            scatter(lower, dbh_cm, 100 * (mass_kg / predicted - 1))
            lower.axhline(0, color=GREY, linewidth=0.8)
            lower.set(xlabel="DBH (cm)", ylabel="Weighed − predicted (% of predicted)")
            log_scale(lower, "x")
        limits = [limit for lower in lowers for limit in lower.get_ylim()]
        for lower in lowers:
            lower.set_ylim(min(limits), max(limits))
