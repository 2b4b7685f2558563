"""Forest biomass maps and regional totals from Landsat, a DEM and field plots.

Every command is one of the functions below. Each is imported on first use, so that start-up stays quick.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "InputError": "errors",
    "init": "workflow.init",
    "check": "workflow.check",
    "run": "workflow.run",
    "write_features": "workflow.features",
    "sample": "workflow.sample",
    "train": "workflow.train",
    "predict": "workflow.predict",
    "batch": "workflow.batch",
    "study": "workflow.study",
    "fit_allometry": "workflow.allometry",
    "plot_biomass": "workflow.allometry",
    "fit_timber": "workflow.timber",
    "predict_timber": "workflow.timber",
    "timber_table": "workflow.timber",
    "fit_heights": "workflow.heights",
    "convert_heights": "workflow.heights",
    "BPRegressor": "network.regressor",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
