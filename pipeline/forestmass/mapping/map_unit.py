"""The factor that brings a ready-made map to the quantity and the unit of the plots."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from forestmass.errors import InputError
from forestmass.estimate.interval import CO2_PER_CARBON
from forestmass.field.plots import Plots
from forestmass.field.plots.target import named_quantity
from forestmass.notices import assume, warn
from forestmass.options.commands import AssessOptions
from forestmass.tables import units
from forestmass_tiles.grid import Array
from forestmass_tiles.read.raster import Raster

# The map's mean at the plots over theirs. Carbon (0.47) and CO2e (1.72) lie beyond the first range, and a map in
# kg/m² (0.1), t/mu (0.07), kg/ha or tenths of t C/ha (4.7) beyond the second.
USUAL, POSSIBLE = (0.55, 1.6), (0.3, 3.0)
_USUAL_UNITS = ("t/ha", "tC/ha", "kg/m2", "kgC/m2", "t/mu", "kg/ha", "g/m2", "gC/m2")


def map_factor(raster: Raster, options: AssessOptions, plots: Plots, at_plots: Array) -> float:
    """From the unit and the scale that are stated, or else the file's own. Either way the plots must bear it out."""
    stated, wanted = options.map_unit, units.lookup(plots.unit)
    unit = _unit(raster, stated)
    if stated and unit is None and stated != plots.unit:
        units.parse(stated)
    if unit and (wanted is None or unit.kind != wanted.kind):
        raise InputError(
            f"{raster.path}: the map is in {unit.name}, and the plots are in {plots.unit}. Choose a --target "
            "of the map's kind, or set --map-unit if the map is not in that unit."
        )

    converted = partial(
        _conversion, band=raster.names[0], plots=plots, carbon_fraction=options.carbon_fraction
    )
    scale = options.map_scale or 1.0
    scale = (
        1.0 if math.isclose(scale, raster.scales[0], rel_tol=1e-6) else scale
    )  # the file's own is applied already
    both = np.isfinite(at_plots + plots.observed)
    measured = float(plots.observed[both].sum())
    ratio = scale * converted(unit) * float(at_plots[both].sum()) / measured if measured > 0 else 1.0
    if options.map_scale != 1 and not POSSIBLE[0] < ratio < POSSIBLE[1]:
        name, as_read = stated or (unit.name if unit else plots.unit), ratio / scale / converted(unit)
        usual = {text: converted(units.parse(text)) for text in _USUAL_UNITS if plots.quantity}
        fits = _readings({text: as_read * x for text, x in (usual or {name: converted(unit)}).items()}, scale)
        raise InputError(
            f"{raster.path}: read in {name}, the map is {ratio:.3g} times what was measured at the plots. "
            f"Look up its unit and its scale, and set --map-unit and --map-scale.{fits}"
        )
    if not (stated or unit):
        assume("assess.unit_taken", file=raster.name, unit=plots.unit)
    if not USUAL[0] < ratio < USUAL[1]:
        warn("assess.scale_off", ratio=ratio)
    return scale * converted(unit)


def _conversion(unit: units.Unit | None, band: str, plots: Plots, carbon_fraction: float) -> float:
    wanted = units.lookup(plots.unit)
    factor = unit.size / wanted.size if unit and wanted else 1.0
    if not plots.quantity:
        return factor
    carbon = {"biomass": carbon_fraction, "carbon": 1.0, "co2e": 1 / CO2_PER_CARBON}
    held = (unit and unit.substance) or named_quantity(band) or ("biomass" if unit else plots.quantity)
    return factor * carbon[held] / carbon[plots.quantity]


def _readings(ratios: dict[str, float], scale: float) -> str:
    """The units that fit the plots, each with its ratio. The first two may be stored in tenths or the like."""
    fits = []
    for at, (name, ratio) in enumerate(ratios.items()):
        tens = 10.0 ** -round(math.log10(ratio)) if at < 2 and ratio > 0 else 1.0
        if USUAL[0] < ratio * tens < USUAL[1]:
            flags = f"--map-unit {name}" + f" --map-scale {tens:g}" * (tens != 1 or scale != 1)
            fits.append(f"{ratio * tens:.2f} with {flags}")
    return f" It would be {'; or '.join(fits)}." if fits else ""


def _unit(raster: Raster, stated: str | None) -> units.Unit | None:
    if stated:
        return units.lookup(stated)
    if own := raster.units[0].strip():
        if found := units.lookup(own):
            return found
        raise InputError(f"{raster.path}: its unit '{own}' is not known. Set --map-unit, such as t/ha.")
    # A name such as agb_30m gives a pixel's size, so only an amount per area counts there.
    named = (units.split_header(name).unit for name in (raster.names[0], Path(raster.name).stem))
    return next((unit for unit in named if unit and unit.kind.endswith("per area")), None)
