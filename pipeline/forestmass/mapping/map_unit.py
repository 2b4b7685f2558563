"""The factor that brings a ready-made map to the quantity and the unit of the plots."""

from pathlib import Path

import numpy as np

from forestmass.errors import InputError
from forestmass.estimate.interval import CO2_PER_CARBON
from forestmass.field.plots import Plots
from forestmass.field.plots.target import named_quantity
from forestmass.notices import assume, warn
from forestmass.tables import units
from forestmass_tiles.grid import Array
from forestmass_tiles.raster import Raster

# The map's mean at the plots over theirs. Carbon (0.47) and CO2e (1.72) lie beyond the first range, and a map in
# kg/m² (0.1), t/mu (0.07) or kg/ha beyond the second.
USUAL, POSSIBLE = (0.55, 1.6), (0.2, 5.0)


def map_factor(
    raster: Raster, stated: str | None, plots: Plots, at_plots: Array, carbon_fraction: float
) -> float:
    """From the unit that is `stated`, or else the file's own. Without one, the values must fit the plots' unit."""
    unit, wanted = _unit(raster, stated), units.lookup(plots.unit)
    if stated and unit is None and stated != plots.unit:
        units.parse(stated)
    if unit and (wanted is None or unit.kind != wanted.kind):
        raise InputError(
            f"{raster.path}: the map is in {unit.name}, and the plots are in {plots.unit}. "
            "Set --map-unit or --unit, or choose another --target."
        )
    factor = unit.size / wanted.size if unit and wanted else 1.0
    if plots.quantity:
        carbon = {"biomass": carbon_fraction, "carbon": 1.0, "co2e": 1 / CO2_PER_CARBON}
        held = (
            (unit and unit.substance)
            or named_quantity(raster.names[0])
            or ("biomass" if unit else plots.quantity)
        )
        factor *= carbon[held] / carbon[plots.quantity]
    both = np.isfinite(at_plots + plots.observed)
    ratio = (
        factor * at_plots[both].sum() / plots.observed[both].sum() if plots.observed[both].sum() > 0 else 1.0
    )
    if not (stated or POSSIBLE[0] < ratio < POSSIBLE[1]):
        raise InputError(
            f"{raster.path}: at the plots, the map is {ratio:.3g} times what was measured in {plots.unit}. "
            "Give its unit with --map-unit, such as kg/m2, t/mu or tC/ha."
        )
    if not (stated or unit):
        assume("assess.unit_taken", file=raster.name, unit=plots.unit)
    if not (stated or USUAL[0] < ratio < USUAL[1]):
        warn("assess.scale_off", ratio=float(ratio))
    return factor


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
