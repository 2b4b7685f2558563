"""The training algorithms. Each yields (weights, error) by epoch, until it can go no further."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from forestmass.tables.numeric import Floats

Epochs = Iterator[tuple[Floats, float]]
DECREASE, CURVATURE = 0.001, 0.1  # c1 and c2 of the Wolfe conditions


class Objective(Protocol):
    """An error in the weights. A call gives it with its gradient, which takes twice as long as `error` alone."""

    def __call__(self, weights: Floats, /) -> tuple[float, Floats]: ...
    def error(self, weights: Floats, /) -> float: ...


class LeastSquares(Protocol):
    """An objective that is the mean square of some residuals."""

    def residuals(self, weights: Floats) -> Floats: ...
    def jacobian(self, weights: Floats) -> Floats: ...


class Point(NamedTuple):
    """Weights, with the error and its gradient there."""

    weights: Floats
    error: float
    gradient: Floats


class Turn(Protocol):
    """The next search direction, from the last one and the points at its two ends."""

    def __call__(self, direction: Floats, old: Point, new: Point, /) -> Floats: ...


def gradient_descent(
    objective: Objective, weights: Floats, rate: float, momentum: float, adapt: bool
) -> Epochs:
    """Δ = momentum·Δ_prev - (1 - momentum)·rate·g.

    With `adapt`, a step that raises E by over 4% is undone and the rate falls to 0.7 of itself,
    and a step that lowers E raises the rate by 5%.
    """
    error, gradient = objective(weights)
    step = np.zeros_like(weights)
    while np.isfinite(error) and gradient.dot(gradient) > 1e-20:
        step = momentum * step - (1 - momentum) * rate * gradient
        new_error, new_gradient = objective(weights + step)
        if adapt and not new_error <= 1.04 * error:
            rate *= 0.7
            step = np.zeros_like(weights)  # or the momentum would carry the next step uphill too
        else:
            rate *= 1.05 if adapt and new_error < error else 1
            weights, error, gradient = weights + step, new_error, new_gradient
        yield weights, error


def line_searches(objective: Objective, weights: Floats, new_turn: Callable[[], Turn]) -> Epochs:
    """Line searches along the directions of a `Turn`, starting afresh from -g whenever one leads nowhere."""
    point = Point(weights, *objective(weights))
    while True:
        turn, direction, start, gain = new_turn(), -point.gradient, point, abs(point.error) or 1.0
        while (found := _search(objective, point, direction, gain)) is not None:
            yield found.weights, found.error
            direction, gain, point = turn(direction, point, found), point.error - found.error, found
        if point is start:
            return


def _search(objective: Objective, start: Point, direction: Floats, gain: float) -> Point | None:
    """A lower point along `direction`, that meets the strong Wolfe conditions, by SciPy's search if need be."""
    slope = direction.dot(start.gradient)
    if not slope < 0 or start.gradient.dot(start.gradient) < 1e-20:
        return None
    # Conjugate directions need nearly exact searches. So the first trial is the lowest point of the parabola
    # through a probe, which is sized to repeat the last epoch's `gain`.
    reach = min(-2 * gain / slope, direction.dot(direction) ** -0.5)
    change = objective.error(start.weights + reach * direction) - start.error
    flattening = 2 * (1 - change / (reach * slope))
    step = direction * (reach / max(flattening, 1e-4) if flattening > 0 else 2 * reach)
    weights, descent = start.weights + step, step.dot(start.gradient)
    trial = Point(weights, *objective(weights))
    if (
        trial.error < start.error + DECREASE * descent
        and abs(step.dot(trial.gradient)) <= -CURVATURE * descent
    ):
        return trial
    return _wolfe_search(objective, start, step)


def _wolfe_search(objective: Objective, start: Point, step: Floats) -> Point | None:
    from scipy.optimize import line_search

    last = start

    def error(weights: Floats) -> float:
        nonlocal last
        last = Point(weights, *objective(weights))
        return last.error

    # SciPy asks for a gradient only where it has just asked for the error, so one pass serves both.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        line_search(
            error, lambda _: last.gradient, start.weights, step, start.gradient, start.error,
            c1=DECREASE, c2=CURVATURE, maxiter=30,
        )  # fmt: skip
    return last if last.error < start.error else None


class Conjugate:
    """d = -g + β·d_prev, with a restart from -g after as many steps as there are weights."""

    def __init__(self, beta: Callable[[Floats, Floats], float]) -> None:
        self.beta, self.steps = beta, 0

    def __call__(self, direction: Floats, old: Point, new: Point) -> Floats:
        self.steps += 1
        if self.steps % len(direction) == 0:
            return -new.gradient
        return self.beta(old.gradient, new.gradient) * direction - new.gradient


def fletcher_reeves(old: Floats, new: Floats) -> float:
    """β = gᵀg / g_prevᵀg_prev."""
    return float(new.dot(new) / old.dot(old))


def polak_ribiere(old: Floats, new: Floats) -> float:
    """β = (g - g_prev)ᵀg / g_prevᵀg_prev."""
    return float((new - old).dot(new) / old.dot(old))


class PowellBeale:
    """d = -g + β·d_prev + γ·d_t; y = g - g_prev, β = gᵀy / d_prevᵀy, γ = gᵀy_t / d_tᵀy_t (Powell 1977).

    It restarts (d_t ← d_prev, y_t ← y, γ = 0) when |g_prevᵀg| ≥ 0.2‖g‖², after as many steps as there are
    weights, or when dᵀg is outside [-1.2, -0.8]·‖g‖².
    """

    def __init__(self) -> None:
        self.anchor: tuple[Floats, Floats] | None = None
        self.steps = 0

    def __call__(self, direction: Floats, old: Point, new: Point) -> Floats:
        g, y = new.gradient, new.gradient - old.gradient
        size = g.dot(g)
        turned: Floats = g.dot(y) / direction.dot(y) * direction - g
        self.steps += 1
        if self.anchor and self.steps < len(g) and abs(old.gradient.dot(g)) < 0.2 * size:
            d_t, y_t = self.anchor
            corrected: Floats = turned + g.dot(y_t) / d_t.dot(y_t) * d_t
            if 0.8 * size <= -corrected.dot(g) <= 1.2 * size:
                return corrected
        self.anchor, self.steps = (direction, y), 0
        return turned


class QuasiNewton:
    """d = -H·g, with SciPy's BFGS update of the inverse Hessian H."""

    def __init__(self, size: int) -> None:
        from scipy.optimize import BFGS

        self.inverse = BFGS(min_curvature=0.0)
        self.inverse.initialize(size, "inv_hess")

    def __call__(self, direction: Floats, old: Point, new: Point) -> Floats:
        self.inverse.update(new.weights - old.weights, new.gradient - old.gradient)
        return np.asarray(-self.inverse.dot(new.gradient))


def levenberg_marquardt(
    objective: LeastSquares, weights: Floats, mu: float = 0.001, factor: float = 10, decay: float = 0.0
) -> Epochs:
    """Δ = -(JᵀJ + (μ + λ)I)⁻¹(Jᵀe + λw), which lowers Σe² + λΣw² for a weight `decay` λ.

    μ grows by `factor` until the step succeeds, and then shrinks by it.
    """
    residuals = objective.residuals(weights)
    while True:
        jacobian = objective.jacobian(weights)
        # With fewer rows than weights, (JᵀJ + aI)⁻¹Jᵀ = Jᵀ(JJᵀ + aI)⁻¹ is the smaller system.
        wide = len(residuals) < len(weights)
        gram = jacobian @ jacobian.T if wide else jacobian.T @ jacobian
        mu = max(mu, 1e-13 * gram.trace())  # any less is lost in rounding, and leaves a singular system
        cost = residuals.dot(residuals) + decay * weights.dot(weights)
        while True:
            if mu > 1e10:
                return
            shrink = weights * (decay / (mu + decay))
            rest, damped = residuals - jacobian @ shrink, gram + (mu + decay) * np.eye(len(gram))
            step = (
                np.linalg.solve(damped, rest) @ jacobian if wide else np.linalg.solve(damped, rest @ jacobian)
            )
            trial = weights - shrink - step
            after = objective.residuals(trial)
            if after.dot(after) + decay * trial.dot(trial) < cost:
                break
            mu *= factor
        weights, residuals, mu = trial, after, mu / factor
        yield weights, float(np.mean(residuals**2))
