"""Measured outturn, given as rates, percentages or volumes, as shares of the stand's volume."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from forestmass.apps.timber.stands import Stands
from forestmass.errors import InputError
from forestmass.notices import warn
from forestmass.tables.numeric import Floats

log = logging.getLogger(__name__)

ROUNDING = 0.02  # how far rounding may take a stand's assortments over 100%
HEADER_WORDS = {
    "percent": re.compile(r"[%％]|pct|percent|百分"),
    "rate": re.compile(r"(?<![a-z])(rate|ratio|share|fraction|proportion)|率|比例"),
    "volume": re.compile(r"(?<![a-z])vol|m[3³]|材积|出材量|立方"),
}
# Values under 1 are rates unless, read as volumes, they would take at least this share of the standing volume.
LEAST_YIELD = 0.05
STEADY = 0.25  # the coefficient of variation under which the stands' total outturn rate counts as steady
MISTYPED = 0.02  # the share of rows that may contradict a reading
VOLUME_CORRELATION = 0.7  # totals that follow the standing volume more closely than this may be volumes


def read_shares(stands: Stands, headers: Sequence[str], kind: str | None) -> Floats:
    """[n, assortments + 1] shares that sum to 1, the remainder last. NaN in rows that cannot be used."""
    table, used = stands.table, stands.complete
    values = np.column_stack([table.numbers(header) for header in headers])
    for header, column in zip(headers, values.T, strict=True):
        table.refuse(header, np.isnan(column) & used, "is blank. Write 0 for no timber, or delete the row.")
        table.refuse(header, column < 0, "is negative. Correct it.")
    if kind is None:
        kind = _kind(stands, headers, values[used])
        log.info("%s: the assortments are read as --outturn %s", table.path.name, kind)
    _check_not_rates(stands, headers, values[used], kind)
    if kind == "volume":
        _check_same_unit(stands, headers)
        table.refuse(
            stands.headers["volume"],
            stands.volume == 0,
            "is a volume of zero, which has no outturn rate. Delete the row.",
        )
    wholes: dict[str, Floats | float] = {"rate": 1.0, "percent": 100.0, "volume": stands.volume[:, None]}
    rates = values / wholes[kind]
    total = rates.sum(axis=1)
    over = total > 1 + ROUNDING
    table.refuse(
        headers[0],
        over,
        f"brings the assortments to {total[over.argmax()]:.0%} of the stand, read as --outturn {kind}. "
        "Correct the row, leave subtotals out of --assortments, or set another --outturn.",
    )
    return np.asarray(np.column_stack([rates, (1 - total).clip(0)]) / total.clip(1)[:, None])


def _kind(stands: Stands, headers: Sequence[str], values: Floats) -> str:
    """Which of rate, percent and volume the headers and the values both allow."""
    volume = stands.volume[stands.complete]
    kinds = _kinds_of_values(values, volume)
    stated = [named for header in headers if (named := _kinds_of_header(header))]
    if stated and not set.intersection(*stated):
        raise InputError(f"{stands.table.path}: the assortments' headers are of different kinds. Give them all "
                         "as rates, as percentages or as volumes.")  # fmt: skip
    allowed = set.intersection(kinds, *stated)
    if allowed == {"percent", "volume"} and (kind := _steady_kind(values.sum(axis=1), volume)):
        warn("timber.steady_kind", file=stands.table.path.name, kind=kind)
        return kind
    if len(allowed) != 1:
        open_kinds = sorted(allowed or kinds.union(*stated))
        results = (
            f"--outturn {kind} ({_mean_yield(values, volume, kind):.1%} of the stands)" for kind in open_kinds
        )
        raise InputError(
            f"{stands.table.path}: the assortments could be {' or '.join(open_kinds)}. Say which: "
            f"{' or '.join(results)}."
        )
    return allowed.pop()


def _mean_yield(values: Floats, volume: Floats, kind: str) -> float:
    """The share of the stands that all assortments take, read as this kind."""
    wholes = {"rate": len(values), "percent": 100 * len(values), "volume": volume.sum() or 1}
    return float(values.sum() / wholes[kind])


def _check_not_rates(stands: Stands, headers: Sequence[str], values: Floats, kind: str) -> None:
    """Refuse values that look like rates under another --outturn, unless every header states that kind."""
    volume = stands.volume[stands.complete]
    is_in_headers = all(_kinds_of_header(header) == {kind} for header in headers)
    if kind != "rate" and not is_in_headers and _kinds_of_values(values, volume) == {"rate"}:
        stated, as_rates = (_mean_yield(values, volume, each) for each in (kind, "rate"))
        raise InputError(
            f"{stands.table.path}: as --outturn {kind}, the assortments take only {stated:.2%} of the stands, and "
            f"as rates {as_rates:.0%}. Set --outturn rate or, if so little is right, put their unit in each header."
        )


def _kinds_of_header(header: str) -> set[str]:
    kind = next((kind for kind, words in HEADER_WORDS.items() if words.search(header.casefold())), None)
    return {"rate", "percent"} if kind == "rate" else {kind} if kind else set()


def _kinds_of_values(values: Floats, volume: Floats) -> set[str]:
    """The kinds that fit all but a few rows, so that one mistyped cell cannot change the reading."""
    few, total = max(1, MISTYPED * len(values)), values.sum(axis=1)
    if (values > 1).any(axis=1).sum() <= few:
        return {"rate", "volume"} if total.sum() >= LEAST_YIELD * volume.sum() else {"rate"}
    # Percentages with a subtotal among them pass 100 too, but only volumes grow with the stand's.
    grows = np.cov(total, volume)[0, 1] > VOLUME_CORRELATION * total.std() * volume.std()
    misfits = {
        "percent": ((total if grows else values.max(axis=1)) > 100 * (1 + ROUNDING)).sum(),
        "volume": (total > volume * (1 + ROUNDING)).sum(),
    }
    return {kind for kind, count in misfits.items() if count <= few} or set(misfits)


def _steady_kind(total: Floats, volume: Floats) -> str | None:
    """Percent or volume: the one that makes the total outturn rate steady, and at most half as variable."""
    rates = {"percent": total[volume > 0], "volume": total[volume > 0] / volume[volume > 0]}
    (least, kind), (most, _) = sorted((rate.std() / rate.mean(), kind) for kind, rate in rates.items())
    return kind if least < min(STEADY, most / 2) else None


def _check_same_unit(stands: Stands, headers: Sequence[str]) -> None:
    table, whole = stands.table, stands.headers["volume"]
    stated = {unit.name for header in (whole, *headers) if (unit := table.unit(header)) and "3" in unit.name}
    if len(stated) > 1:
        raise InputError(
            f"{table.path}: the volumes are in {' and '.join(sorted(stated))}. "
            f"Give the assortments in the unit of column '{whole}'."
        )
