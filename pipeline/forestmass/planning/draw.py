"""A plan's plots and reserves, drawn from the cells of a site's forest."""

from dataclasses import dataclass

import numpy as np

from forestmass.errors import InputError
from forestmass.estimate.spreading import local_pivotal, spreading_space
from forestmass.field.planned import plan_note
from forestmass.field.survey import PLACE_DECIMALS
from forestmass.model.training import in_fixed_order, model_features
from forestmass.planning.candidates import Candidates, draw_candidates
from forestmass.site import Site
from forestmass.site.class_layers import with_common_classes
from forestmass.tables.writing import Column
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.ground import positions_m

MIN_CANDIDATES, CANDIDATES_A_PLOT = 20_000, 10


@dataclass(frozen=True)
class Plan:
    """The plots and the reserves, as positions in `cells`. Each is in random order: any first few are a sample."""

    cells: Candidates
    plots: Array
    reserves: Array

    def columns(self, *, reserves: bool = False) -> dict[str, Column]:
        """The table of the plots, or of the reserves, for the crew to fill in."""
        cells, drawn = self.cells, self.reserves if reserves else self.plots
        lon, lat = cells.lon[drawn].round(PLACE_DECIMALS), cells.lat[drawn].round(PLACE_DECIMALS)
        numbers = range(1, len(drawn) + 1)
        kind = {"reserve": reserves, "by_position": not cells.features.shape[1]}
        return {
            "plot_id": [f"{'R' if reserves else 'P'}{number:0{len(str(len(drawn)))}d}" for number in numbers],
            "lon": lon,
            "lat": lat,
            "biomass_t_ha": np.full(len(drawn), np.nan),
            "plan": [
                plan_note(number, len(self.plots), x, y, cells.ground_ha, **kind)
                for number, x, y in zip(numbers, lon, lat, strict=True)
            ],
        }


def draw_plan(site: Site, count: int, reserves: int, seed: int) -> Plan:
    """The plots do not depend on the number of reserves, so more of those can be drawn later."""
    site = with_common_classes(site)
    names = model_features(in_fixed_order(site.stack.usual()), "robust")
    cells = draw_candidates(site, names, max(MIN_CANDIDATES, CANDIDATES_A_PLOT * count), seed)
    if count > len(cells.lon):
        raise InputError(
            f"--count {count}: the region's forest has only {len(cells.lon):,} cells. "
            "Lower it, or check --mask and --region."
        )
    space = spreading_space(cells.features, positions_m(cells.lon, cells.lat))
    rng = np.random.default_rng([seed, 3])
    plots = rng.permutation(local_pivotal(space, count, rng))
    others = rng.permutation(np.delete(np.arange(len(space)), plots))[: 50 * reserves]
    spare = local_pivotal(space[others], min(reserves, len(others)), rng)
    return Plan(cells, plots, rng.permutation(others[spare]))
