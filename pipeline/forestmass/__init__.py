"""Forest biomass maps and regional totals from satellite imagery, a DEM and field plots.

Every command is one of the functions below. Each is imported on first use, so that start-up stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors
    from forestmass.commands.allometry import fit_allometry as fit_allometry
    from forestmass.commands.allometry import plot_biomass as plot_biomass
    from forestmass.commands.batch import batch as batch
    from forestmass.commands.check import check as check
    from forestmass.commands.features import write_features as write_features
    from forestmass.commands.heights import convert_heights as convert_heights
    from forestmass.commands.heights import fit_heights as fit_heights
    from forestmass.commands.init import init as init
    from forestmass.commands.open_features import open_features as open_features
    from forestmass.commands.plan import plan as plan
    from forestmass.commands.predict import predict as predict
    from forestmass.commands.qgis import qgis as qgis
    from forestmass.commands.run import assess as assess
    from forestmass.commands.run import change as change
    from forestmass.commands.run import run as run
    from forestmass.commands.sample import sample as sample
    from forestmass.commands.study import study as study
    from forestmass.commands.timber import fit_timber as fit_timber
    from forestmass.commands.timber import predict_timber as predict_timber
    from forestmass.commands.timber import timber_table as timber_table
    from forestmass.commands.train import train as train
    from forestmass.errors import InputError as InputError
    from forestmass.network.regressor import BPRegressor as BPRegressor

__version__ = "0.6.0"

_PUBLIC = {
    "InputError": "errors",
    "plan": "commands.plan",
    "assess": "commands.run",
    "change": "commands.run",
    "init": "commands.init",
    "qgis": "commands.qgis",
    "check": "commands.check",
    "run": "commands.run",
    "write_features": "commands.features",
    "open_features": "commands.open_features",
    "sample": "commands.sample",
    "train": "commands.train",
    "predict": "commands.predict",
    "batch": "commands.batch",
    "study": "commands.study",
    "fit_allometry": "commands.allometry",
    "plot_biomass": "commands.allometry",
    "fit_timber": "commands.timber",
    "predict_timber": "commands.timber",
    "timber_table": "commands.timber",
    "fit_heights": "commands.heights",
    "convert_heights": "commands.heights",
    "BPRegressor": "network.regressor",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
