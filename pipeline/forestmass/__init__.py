"""Forest biomass maps and regional totals from Landsat, a DEM and field plots.

Every command is one of the functions below. Each is imported on first use, so that start-up stays quick.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "InputError": "errors",
    "init": "commands.init",
    "check": "commands.check",
    "run": "commands.run",
    "write_features": "commands.features",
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
