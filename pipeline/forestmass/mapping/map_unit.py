"""The factor that brings a ready-made map to the quantity and the unit of the plots."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from forestmass.decision import decide
from forestmass.errors import InputError
from forestmass.estimate.interval import CO2_PER_CARBON
from forestmass.field.plots import Plots
from forestmass.field.plots.target import named_quantity
from forestmass.notices import warn
from forestmass.options.commands import AssessOptions
from forestmass.tables import units
from forestmass_tiles.grid import Array
from forestmass_tiles.read.raster import Raster

# Ranges of the map's mean at the plots over the plots' own mean. Carbon (0.47) or CO2e (1.72) taken for biomass
# is outside the first; kg/m² (0.1), t/mu (0.07), kg/ha or tenths of t C/ha (4.7) are outside the second.
USUAL_RATIO, POSSIBLE_RATIO = (0.55, 1.6), (0.3, 3.0)
_USUAL_UNITS = ("t/ha", "tC/ha", "kg/m2", "kgC/m2", "t/mu", "kg/ha", "g/m2", "gC/m2")


def map_factor(raster: Raster, options: AssessOptions, plots: Plots, at_plots: Array) -> float:
    """The factor, by the flags, or else the file's own unit, or else the plots'. The values at the plots must fit."""
    stated, wanted = options.map_unit or None, units.lookup(plots.unit)
    unit = units.lookup(stated) if stated else _own_unit(raster)
    if stated and stated != plots.unit:
        units.parse(stated)  # refuses an unknown unit, unless the plots have the same one
    if unit and (wanted is None or unit.kind != wanted.kind):
        raise InputError(
            f"{raster.path}: the map is in {unit.name}, and the plots are in {plots.unit}. Choose a --target "
            "of the map's kind, or set --map-unit if the map is not in that unit."
        )
    name = decide(stated, unit.name if unit else None, plots.unit)
    convert = partial(_conversion, band=raster.names[0], plots=plots, carbon_fraction=options.carbon_fraction)
    scale = options.map_scale or 1.0
    if math.isclose(scale, raster.scales[0], rel_tol=1e-6):  # the file's own scale is applied on reading
        scale = 1.0
    factor, both = scale * convert(unit), np.isfinite(at_plots + plots.observed)
    measured = float(plots.observed[both].sum())
    ratio = factor * float(at_plots[both].sum()) / measured if measured > 0 else 1.0
    if options.map_scale != 1 and not POSSIBLE_RATIO[0] < ratio < POSSIBLE_RATIO[1]:
        choices = {text: units.parse(text) for text in _USUAL_UNITS} if plots.quantity else {name.value: unit}
        ratios = {text: ratio / factor * convert(choice) for text, choice in choices.items()}
        raise InputError(
            f"{raster.path}: read in {name.value}, the map is {ratio:.3g} times what was measured at the plots. "
            f"Look up its unit and its scale, and set --map-unit and --map-scale.{_advice(ratios, scale)}"
        )
    name.assume("assess.unit_taken", file=raster.name, unit=name.value)
    if not USUAL_RATIO[0] < ratio < USUAL_RATIO[1]:
        warn("assess.scale_off", ratio=ratio)
    return factor


def _conversion(unit: units.Unit | None, band: str, plots: Plots, carbon_fraction: float) -> float:
    """The factor from `unit` to the plots' unit, and between biomass, carbon and CO2e."""
    wanted = units.lookup(plots.unit)
    factor = unit.size / wanted.size if unit and wanted else 1.0
    if not plots.quantity:
        return factor
    carbon = {"biomass": carbon_fraction, "carbon": 1.0, "co2e": 1 / CO2_PER_CARBON}
    held = (unit and unit.substance) or named_quantity(band) or ("biomass" if unit else plots.quantity)
    return factor * carbon[held] / carbon[plots.quantity]


def _advice(ratios: dict[str, float], scale: float) -> str:
    """The units that fit the plots, each with its ratio. The first two are also tried times a power of ten."""
    fits = []
    for at, (name, ratio) in enumerate(ratios.items()):
        tens = 10.0 ** -round(math.log10(ratio)) if at < 2 and ratio > 0 else 1.0
        if USUAL_RATIO[0] < ratio * tens < USUAL_RATIO[1]:
            flags = f"--map-unit {name}" + f" --map-scale {tens:g}" * (tens != 1 or scale != 1)
            fits.append(f"{ratio * tens:.2f} with {flags}")
    return f" It would be {'; or '.join(fits)}." if fits else ""


def _own_unit(raster: Raster) -> units.Unit | None:
    """The unit in the file's metadata, or else in the name of its band or of the file."""
    if own := raster.units[0].strip():
        if found := units.lookup(own):
            return found
        raise InputError(f"{raster.path}: its unit '{own}' is not known. Set --map-unit, such as t/ha.")
    # A name such as agb_30m gives a pixel's size, so only an amount per area counts there.
    named = (units.split_header(name).unit for name in (raster.names[0], Path(raster.name).stem))
    return next((unit for unit in named if unit and unit.kind.endswith("per area")), None)
