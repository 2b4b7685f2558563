"""The training algorithms. Each yields (weights, error) once an epoch, until it can no longer lower the error.

E is the error, g its gradient, d a search direction and Δ a step. Constants follow MATLAB's manual, as the studies do.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from forestmass.network.layers import SquaredError
from forestmass.tables.numeric import Floats

LEARNING_RATE = 0.01
MAX_RISE, RATE_DOWN, RATE_UP = 1.04, 0.7, 1.05  # MATLAB's max_perf_inc, lr_dec and lr_inc
DECREASE, CURVATURE = 0.001, 0.1  # c1 and c2 of the Wolfe conditions
MIN_SQUARED_GRADIENT = 1e-20  # below this, training has converged
MAX_DAMPING = 1e10  # MATLAB's mu_max


class Iterate(NamedTuple):
    """Weights, with the error and its gradient there."""

    weights: Floats
    error: float
    gradient: Floats


Epochs = Iterator[tuple[Floats, float]]


def gradient_descent(
    objective: SquaredError, weights: Floats, momentum: float = 0.0, adapt: bool = False
) -> Epochs:
    """Δ = momentum·Δ_prev - (1 - momentum)·rate·g.

    With `adapt`, a step that raises E too much is undone and lowers the rate, and one that lowers E raises the rate.
    """
    error, gradient = objective(weights)
    step, rate = np.zeros_like(weights), LEARNING_RATE
    while np.isfinite(error) and gradient.dot(gradient) > MIN_SQUARED_GRADIENT:
        step = momentum * step - (1 - momentum) * rate * gradient
        new_error, new_gradient = objective(weights + step)
        if adapt and not new_error <= MAX_RISE * error:
            rate *= RATE_DOWN
            step = np.zeros_like(weights)  # or the momentum would carry the next step uphill too
        else:
            rate *= RATE_UP if adapt and new_error < error else 1
            weights, error, gradient = weights + step, new_error, new_gradient
        yield weights, error


def _search(objective: SquaredError, start: Iterate, direction: Floats, gain: float) -> Iterate | None:
    """A lower point along `direction`, that meets the strong Wolfe conditions, by SciPy's search if need be."""
    slope = direction.dot(start.gradient)
    if not slope < 0 or start.gradient.dot(start.gradient) < MIN_SQUARED_GRADIENT:
        return None
    # Conjugate directions need nearly exact searches. So the first trial is the lowest point of the parabola
    # through one probe step, which is sized to lower E by the last epoch's `gain` again.
    reach = min(-2 * gain / slope, direction.dot(direction) ** -0.5)
    change = objective.error(start.weights + reach * direction) - start.error
    flattening = 2 * (1 - change / (reach * slope))
    step = direction * (reach / max(flattening, 1e-4) if flattening > 0 else 2 * reach)
    weights, descent = start.weights + step, step.dot(start.gradient)
    trial = Iterate(weights, *objective(weights))
    if (
        trial.error < start.error + DECREASE * descent
        and abs(step.dot(trial.gradient)) <= -CURVATURE * descent
    ):
        return trial
    return _wolfe_search(objective, start, step)


def _wolfe_search(objective: SquaredError, start: Iterate, step: Floats) -> Iterate | None:
    from scipy.optimize import line_search

    last = start

    def error(weights: Floats) -> float:
        nonlocal last
        last = Iterate(weights, *objective(weights))
        return last.error

    # SciPy asks for a gradient only where it has just asked for the error, so one pass serves both.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        line_search(
            error, lambda _: last.gradient, start.weights, step, start.gradient, start.error,
            c1=DECREASE, c2=CURVATURE, maxiter=30,
        )  # fmt: skip
    return last if last.error < start.error else None


class LineSearchMethod(ABC):
    """A method that makes one line search an epoch. Each has its own rule for the next direction."""

    def __init__(self, size: int) -> None:
        self.size, self.steps = size, 0  # the number of weights, and of steps since the last restart

    @abstractmethod
    def next_direction(self, direction: Floats, old: Iterate, new: Iterate) -> Floats:
        """The direction to search from `new`, which the last search reached from `old` along `direction`."""

    @classmethod
    def epochs(cls, objective: SquaredError, weights: Floats) -> Epochs:
        """A failed search restarts the method from -g. If that fails too, training ends."""
        point = Iterate(weights, *objective(weights))
        while True:
            method, start = cls(len(weights)), point
            direction, gain = -point.gradient, abs(point.error) or 1.0
            while (found := _search(objective, point, direction, gain)) is not None:
                yield found.weights, found.error
                method.steps += 1
                direction = method.next_direction(direction, point, found)
                gain, point = point.error - found.error, found
            if point is start:
                return


class FletcherReeves(LineSearchMethod):
    """d = -g + β·d_prev, β = gᵀg / g_prevᵀg_prev. It restarts from -g after as many steps as there are weights."""

    def beta(self, g: Floats, g_prev: Floats) -> float:
        return float(g.dot(g) / g_prev.dot(g_prev))

    def next_direction(self, direction: Floats, old: Iterate, new: Iterate) -> Floats:
        if self.steps % self.size == 0:
            return -new.gradient
        return self.beta(new.gradient, old.gradient) * direction - new.gradient


class PolakRibiere(FletcherReeves):
    """Fletcher-Reeves with β = (g - g_prev)ᵀg / g_prevᵀg_prev."""

    def beta(self, g: Floats, g_prev: Floats) -> float:
        return float((g - g_prev).dot(g) / g_prev.dot(g_prev))


class PowellBeale(LineSearchMethod):
    """d = -g + β·d_prev + γ·d_t; y = g - g_prev, β = gᵀy / d_prevᵀy, γ = gᵀy_t / d_tᵀy_t (Powell 1977).

    It restarts (d_t ← d_prev, y_t ← y, γ = 0) when |g_prevᵀg| ≥ 0.2‖g‖², after as many steps as there are
    weights, or when dᵀg is outside [-1.2, -0.8]·‖g‖².
    """

    restart: tuple[Floats, Floats] | None = None  # d_t and y_t

    def next_direction(self, direction: Floats, old: Iterate, new: Iterate) -> Floats:
        g, y = new.gradient, new.gradient - old.gradient
        size = g.dot(g)
        two_term: Floats = g.dot(y) / direction.dot(y) * direction - g
        if self.restart and self.steps < self.size and abs(old.gradient.dot(g)) < 0.2 * size:
            d_t, y_t = self.restart
            three_term: Floats = two_term + g.dot(y_t) / d_t.dot(y_t) * d_t
            if 0.8 * size <= -three_term.dot(g) <= 1.2 * size:
                return three_term
        self.restart, self.steps = (direction, y), 0
        return two_term


class QuasiNewton(LineSearchMethod):
    """d = -H·g, with SciPy's BFGS update of the inverse Hessian H."""

    def __init__(self, size: int) -> None:
        from scipy.optimize import BFGS

        super().__init__(size)
        self.inverse = BFGS(min_curvature=0.0)
        self.inverse.initialize(size, "inv_hess")

    def next_direction(self, direction: Floats, old: Iterate, new: Iterate) -> Floats:
        self.inverse.update(new.weights - old.weights, new.gradient - old.gradient)
        return np.asarray(-self.inverse.dot(new.gradient))


def levenberg_marquardt(
    objective: SquaredError, weights: Floats, mu: float = 0.001, factor: float = 10, decay: float = 0.0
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
            if mu > MAX_DAMPING:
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
