"""The account of a region's area: every hectare is mapped, masked out or without data, for a reason."""

from dataclasses import dataclass

from forestmass.reasons import MAPPED, MASKED_OUT, NO_DATA, Reason
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.runs import run_edges, sum_by_run

CODES = 256


def area_by_reason(reason: Array, area_ha: Array) -> Array:
    """Hectares for each reason's number."""
    edges = run_edges(reason)
    return sum_by_run(area_ha, edges, reason.ravel()[edges[:-1]], CODES)


def is_unseen(reason: Array) -> Array:
    """Whether ground belongs in the estimate but has no value."""
    return (reason >= min(NO_DATA).value) & (reason <= max(NO_DATA).value)


@dataclass(frozen=True)
class Ledger:
    """Hectares by reason."""

    hectares: Array

    @property
    def mapped(self) -> float:
        """With a value, whether or not within the area of applicability."""
        return float(self.hectares[MAPPED] + self.hectares[Reason.OUTSIDE_APPLICABILITY])

    @property
    def no_data(self) -> float:
        """Part of the estimate, but unseen."""
        return float(self.hectares[list(NO_DATA)].sum())

    def areas(self) -> dict[str, float]:
        """The summary's `area_ha`."""
        parts = {
            "mapped": self.mapped,
            "masked_out": float(self.hectares[list(MASKED_OUT)].sum()),
            "no_data": self.no_data,
        }
        return {"region": sum(parts.values()), **parts}

    def by_reason(self) -> dict[str, dict[str, float]]:
        """The summary's `ledger`."""
        groups = {"masked_out": MASKED_OUT, "no_data": NO_DATA}
        return {
            name: {why.name.lower(): float(self.hectares[why]) for why in reasons}
            for name, reasons in groups.items()
        }

    def listed(self, mapped: str = "mapped") -> str:
        """The region's hectares and their parts, for a message. `mapped` is its word for ground with a value."""
        reasons = {name: ha for group in self.by_reason().values() for name, ha in group.items() if ha}
        parts = {"region": self.areas()["region"], mapped: self.mapped} | reasons
        return ", ".join(f"{name.replace('_', ' ')} {ha:,.1f}" for name, ha in parts.items())
