"""The residuals of tree equations."""

from collections.abc import Sequence
from pathlib import Path

from forestmass.field.trees.equation import Equation
from forestmass.report.canvas import GREY, drawing, log_scale, scatter
from forestmass.tables.numeric import Floats


def draw_residuals(path: Path, sizes: Floats, mass_kg: Floats, equations: Sequence[Equation]) -> None:
    """A column for each equation, best first: weighed against predicted mass, and the error against DBH."""
    count = len(equations)
    with drawing(path, (0.6 + 3.6 * count, 6.2), rows=2, columns=count) as panels:
        uppers, lowers = panels[:count], panels[count:]
        span = (mass_kg.min(), mass_kg.max())
        for equation, upper, lower in zip(equations, uppers, lowers, strict=True):
            predicted = equation.mass_kg(sizes)
            title = f"{equation.form}{' (best)' * (equation is equations[0])}\n{equation.formula}"
            scatter(upper, predicted, mass_kg)
            upper.plot(span, span, color=GREY, linewidth=0.8)
            upper.set(title=title, xlabel="Predicted (kg)", ylabel="Weighed (kg)")
            log_scale(upper, "x")
            log_scale(upper, "y")
            scatter(lower, sizes[:, 0], 100 * (mass_kg / predicted - 1))
            lower.axhline(0, color=GREY, linewidth=0.8)
            lower.set(xlabel="DBH (cm)", ylabel="Weighed − predicted (% of predicted)")
            log_scale(lower, "x")
        limits = [limit for lower in lowers for limit in lower.get_ylim()]
        for lower in lowers:
            lower.set_ylim(min(limits), max(limits))
