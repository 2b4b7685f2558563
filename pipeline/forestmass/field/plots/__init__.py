"""Field plots: their ids, places and measured values."""

from forestmass.field.plots.reading import Plots, read_plots

__all__ = ["Plots", "read_plots"]
