"""What a model keeps of its plots, to give intervals and applicability wherever it is used."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from forestmass.estimate.correlation import Correlation
from forestmass.estimate.model_based import ErrorModel
from forestmass.model.applicability import Applicability
from forestmass.model.pixels import PixelInterval
from forestmass.network.recipes import Fit
from forestmass_tiles.grid import Array


@dataclass(frozen=True)
class Calibration:
    """It holds no plot's position. `equation_se` is the tree equation's relative standard error."""

    errors: ErrorModel
    applicability: Applicability
    pixels: PixelInterval | None
    observed_sd: float
    equation_se: float | None = None

    @classmethod
    def of(
        cls,
        fit: Fit,
        x: Array,
        observed: Array,
        cluster: Array,
        positions_m: Array | None = None,
        equation_se: float | None = None,
    ) -> "Calibration":
        """From a fit and its plots. A single split's few check plots give no pixel intervals."""
        predicted = fit.held_out[:, 0]
        checked, residual = np.isfinite(predicted), observed - predicted
        places = None if positions_m is None else positions_m[checked]
        fitted = fit.network.predict(x[checked])[:, 0]
        return cls(
            ErrorModel.fit(
                x[checked], observed[checked], residual[checked], fitted, cluster[checked], places
            ),
            Applicability.fit(x, fit.fold),
            PixelInterval.fit(predicted, residual, fit.network.floor) if checked.all() else None,
            float(observed.std(ddof=1)),
            equation_se,
        )

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> "Calibration":
        """The inverse of `dataclasses.asdict`."""
        errors: dict[str, Any] = _arrays(body["errors"]) | {
            "correlation": Correlation(**_arrays(body["errors"]["correlation"]))
        }
        return cls(
            ErrorModel(**errors),
            Applicability(**_arrays(body["applicability"])),
            body["pixels"] and PixelInterval(**body["pixels"]),
            body["observed_sd"],
            body["equation_se"],
        )


def _arrays(body: dict[str, Any]) -> dict[str, Any]:
    return {key: np.array(value, float) if isinstance(value, list) else value for key, value in body.items()}
