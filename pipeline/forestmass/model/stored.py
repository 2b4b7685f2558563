"""The model that maps are made with, and its file."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from forestmass.errors import InputError
from forestmass.field.plots.target import quantity_of
from forestmass.model.calibration import Calibration
from forestmass.network.ensemble import Ensemble
from forestmass.stored import read_model, write_model
from forestmass_tiles.grid import Array

KIND = "biomass"


class Regressor(Protocol):
    """A fitted scikit-learn regressor, or anything like one."""

    def predict(self, x: Any, /) -> Any: ...


@dataclass(frozen=True)
class Foreign:
    """Someone else's regressor, made to look like an `Ensemble`."""

    regressor: Regressor
    floor: float | None

    def predict_rows(self, rows: Array) -> Array:
        """(1, pixel) for (feature, pixel)."""
        table: Any = rows.T
        if (names := getattr(self.regressor, "feature_names_in_", None)) is not None:
            import pandas

            table = pandas.DataFrame(table, columns=names)
        predicted = np.asarray(self.regressor.predict(table), np.float32).reshape(1, -1)
        if predicted.size != rows.shape[1] or not np.isfinite(predicted).all():
            raise InputError("The regressor did not give one finite number for each pixel. Check its fit.")
        return predicted if self.floor is None else np.maximum(predicted, self.floor)

    def predict(self, x: Array) -> Array:
        """(row, 1) for (row, feature)."""
        return self.predict_rows(x.T).T


@dataclass(frozen=True)
class Model:
    """A fitted network, with the `imagery` that it learnt from and a record of its `training`."""

    features: tuple[str, ...]
    target: str
    unit: str
    network: Ensemble | Foreign
    calibration: Calibration | None = None
    imagery: dict[str, Any] | None = None
    pixel_m: float | None = None
    training: dict[str, Any] = field(default_factory=dict)
    quantity: str | None = None  # "biomass", "carbon" or "co2e"; None for anything else, such as a volume
    design: str = "purposive"  # how its plots were placed
    region_box: tuple[float, float, float, float] | None = (
        None  # the region that they sampled: west to north, degrees
    )

    @property
    def per_hectare(self) -> bool:
        """Whether values add up to a total over an area. Heights do not."""
        return self.unit.endswith("/ha")

    def save(self, folder: Path) -> None:
        """Write model.json."""
        assert isinstance(self.network, Ensemble) and self.calibration
        parts = {"network": self.network.to_dict(), "calibration": asdict(self.calibration)}
        write_model(folder / "model.json", KIND, vars(self) | parts)


def load_model(source: str | Path | Regressor, features: list[str], unit: str | None) -> Model:
    """A model from its file; or a fitted regressor, with the names of its features and its unit."""
    if isinstance(source, str | Path):
        return read_model(Path(source), KIND, _from_dict)
    names = tuple(getattr(source, "feature_names_in_", features))
    if len(names) != getattr(source, "n_features_in_", len(names)) or not names:
        raise InputError("Name the regressor's inputs in order, as in features='nir,swir1,elevation'.")
    unit = unit or "t/ha"
    return Model(names, "biomass", unit, Foreign(source, 0.0 if unit.endswith("/ha") else None))


def _from_dict(body: dict[str, Any]) -> Model:
    from forestmass.model.schema import StoredModel

    if body["format"] == 1:  # it kept nothing of the plots' design, so they count as chosen by people
        body = body | {
            "quantity": quantity_of(body["target"], body["unit"]),
            "design": "purposive",
            "region_box": None,
        }
    StoredModel.model_validate(body)
    network, calibration = Ensemble.from_dict(body["network"]), Calibration.from_dict(body["calibration"])
    shapes = {(member.layers.inputs, member.layers.outputs) for member in network.members}
    if shapes != {(len(body["features"]), 1)} or calibration.feature_count != len(body["features"]):
        raise ValueError("the features do not fit the weights")
    return Model(
        features=tuple(body["features"]),
        network=network,
        calibration=calibration,
        region_box=body["region_box"] and tuple(body["region_box"]),
        **{
            key: body[key]
            for key in ("target", "unit", "quantity", "design", "imagery", "pixel_m", "training")
        },
    )
