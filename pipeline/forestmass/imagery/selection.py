"""Which scenes may be blended, and what is known of them together."""

import logging
from collections.abc import Sequence
from datetime import date
from typing import Any

from forestmass.errors import InputError
from forestmass.imagery.scene import BANDS, Scene
from forestmass.reasons import Reason

log = logging.getLogger(__name__)
Period = tuple[date, date]
MASKABLE = (Reason.CLOUD, Reason.SHADOW, Reason.SNOW, Reason.WATER, Reason.SATURATED)
_KINDS = {"surface": "surface reflectance", "toa": "top-of-atmosphere reflectance", None: "of no stated kind"}


def parse_period(text: str) -> Period:
    """FROM/TO, each a day or a year.

    >>> parse_period("2015/2016-03-31")
    (datetime.date(2015, 1, 1), datetime.date(2016, 3, 31))
    """
    try:
        first, last = (
            date.fromisoformat(part + rest if len(part) == 4 else part)
            for part, rest in zip(map(str.strip, text.split("/")), ("-01-01", "-12-31"), strict=True)
        )
        if first <= last:
            return first, last
    except ValueError:
        pass
    raise InputError(f"--dates {text}: write the first and the last day, as in 2015-01-01/2015-03-31.")


def in_period(dates: Period | None, period: Period | None) -> bool:
    """False only for imagery that is known to lie outside the period."""
    return not (dates and period and (dates[1] < period[0] or dates[0] > period[1]))


def refuse_mixtures(scenes: Sequence[Scene], period: Period | None) -> None:
    """Stop at imagery of two kinds, or of years that the user has not asked to blend."""
    kinds = {scene.kind: scene.name for scene in scenes}
    if len(kinds) > 1:
        which = "; ".join(f"{name} is {_KINDS[kind]}" for kind, name in kinds.items())
        fix = "Set --reflectance if they are alike." if None in kinds else "Use one kind: Level 2 is better."
        raise InputError(f"The imagery cannot be mixed in one composite: {which}. {fix}")
    if period and (undated := [scene.name for scene in scenes if not scene.dates]):
        log.warning("%s: its name gives no date, so it is used whatever --dates says", ", ".join(undated))
    dated = [scene.dates for scene in scenes if scene.dates]
    if (
        dated
        and not period
        and (max(first for first, _ in dated) - min(last for _, last in dated)).days > 365
    ):
        span = f"{min(first for first, _ in dated)}/{max(last for _, last in dated)}"
        raise InputError(
            f"The scenes are over a year apart ({span}), and the forest may have changed. "
            f"Choose a period with --dates, or set --dates {span} to blend them all."
        )


def describe(scenes: Sequence[Scene]) -> dict[str, Any]:
    """For the model and the summary."""
    dated = [scene.dates for scene in scenes if scene.dates]
    return {
        "kind": scenes[0].kind,
        "sensors": sorted({scene.sensor for scene in scenes if scene.sensor}),
        "dates": [str(min(dated)[0]), str(max(last for _, last in dated))] if dated else None,
        "months": sorted({first.month for first, last in dated if first == last}),
        "topographic_correction": scenes[0].correction is not None,
        "not_masked": [why.name.lower() for why in MASKABLE if any(why not in s.masks for s in scenes)],
        "scenes": [
            {"name": s.name, "c": s.correction and dict(zip(BANDS, s.correction, strict=True))}
            for s in scenes
        ],
    }


def say_what_is_masked(scenes: Sequence[Scene]) -> None:
    """Log, for each set of scenes with the same quality bands, what they can and cannot mask."""
    groups: dict[frozenset[Reason], list[str]] = {}
    for scene in scenes:
        groups.setdefault(frozenset(scene.masks), []).append(scene.name)
    for masks, names in groups.items():
        which = names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
        log.info(
            "%s: masking %s", which, ", ".join(["fill", *(w.name.lower() for w in MASKABLE if w in masks)])
        )
        if lacking := [why.name.lower() for why in MASKABLE if why not in masks]:
            log.warning(
                "%s: no QA band for %s pixels, so these could not be masked", which, ", ".join(lacking)
            )


def compare(trained: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuse imagery of another kind than a model learnt from; warn of another sensor or season."""
    if trained["kind"] != given["kind"]:
        message = f"The model learnt from imagery that is {_KINDS[trained['kind']]}; this is {_KINDS[given['kind']]}."
        if trained["kind"] and given["kind"]:
            raise InputError(f"{message} Use imagery of the model's kind, or train on this kind.")
        log.warning("%s Make sure that they are alike.", message)
    if trained["sensors"] and (others := sorted(set(given["sensors"]) - set(trained["sensors"]))):
        log.warning(
            "The model learnt from the sensor %s, and this is %s: their bands differ, which can bias the map",
            ", ".join(trained["sensors"]),
            ", ".join(others),
        )
    known = trained["months"]
    if known and any(min(min((m - k) % 12, (k - m) % 12) for k in known) > 1 for m in given["months"]):
        log.warning(
            "The model learnt from another season (months %s, and this is %s), which can bias the map",
            known,
            given["months"],
        )
