"""Which scenes may be blended or compared, and what is known of them together."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from forestmass.errors import InputError
from forestmass.imagery.periods import Period
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.sources.known import families_of
from forestmass.notices import Phrase, assume, phrase, warn
from forestmass.reasons import Reason

log = logging.getLogger(__name__)
MASKABLE = (Reason.CLOUD, Reason.SHADOW, Reason.SNOW, Reason.WATER, Reason.SATURATED)
ITEMS_FILE = "items.json"


def some_of(names: Sequence[str]) -> str | Phrase:
    """The first of some scenes' names, and how many more there are."""
    return phrase("imagery.and_more", first=names[0], count=len(names) - 1) if names[1:] else names[0]


def _kind(kind: str | None) -> Phrase:
    return phrase(f"imagery.{kind or 'no_kind'}")


def refuse_mixtures(scenes: Sequence[Scene], period: Period | None, *, blend_sensors: bool = False) -> None:
    """Stop at imagery of two kinds, or of sensors or years that the user has not asked to blend."""
    kinds = {scene.kind: scene.name for scene in scenes}
    if len(kinds) > 1:
        which = "; ".join(f"{name} is {_kind(kind).text()}" for kind, name in kinds.items())
        fix = "Set --reflectance if they are alike." if None in kinds else "Use one kind: Level 2 is better."
        raise InputError(f"The imagery cannot be mixed in one composite: {which}. {fix}")
    families = {family: scene.name for scene in scenes for family in families_of([scene.sensor])}
    if len(families) > 1 and not blend_sensors:
        which = "; ".join(f"{name} is {family}" for family, name in families.items())
        raise InputError(
            f"The imagery is of different sensors, whose bands differ: {which}. Use one of them, or HLS, "
            "which is harmonised; or set --blend-sensors."
        )
    if period and (undated := [scene.name for scene in scenes if not scene.dates]):
        warn("imagery.undated", scenes=undated)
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
    by_season: dict[str, list[Scene]] = {}
    for scene in scenes:
        by_season.setdefault(scene.season, []).append(scene)
    seasons = {name: {"months": _months(own)} for name, own in by_season.items() if name}
    return {
        "kind": scenes[0].kind,
        "sensors": sorted({scene.sensor for scene in scenes if scene.sensor}),
        "dates": [str(min(dated)[0]), str(max(last for _, last in dated))] if dated else None,
        "months": _months(scenes),
        **({"seasons": seasons} if seasons else {}),
        "topographic_correction": any(scene.correction is not None for scene in scenes),
        "views": scenes[0].most_views or "all",
        "not_masked": [why.name.lower() for why in MASKABLE if any(why not in s.masks for s in scenes)],
        "scenes": [
            {"name": s.name, "c": s.correction and dict(zip(BANDS, s.correction, strict=False))}
            for s in scenes
        ],
    }


def year_of(scenes: Iterable[Scene]) -> int | None:
    """The year of the median scene, if any is dated."""
    days = sorted(
        first + (last - first) / 2 for first, last in (scene.dates for scene in scenes if scene.dates)
    )
    return days[(len(days) - 1) // 2].year if days else None


def _months(scenes: Sequence[Scene]) -> list[int]:
    return sorted({s.dates[0].month for s in scenes if s.dates and s.dates[0] == s.dates[1]})


def items_used(scenes: Sequence[Scene]) -> dict[str, Any] | None:
    """The content of ITEMS_FILE: the STAC Items of the scenes, if they came from any."""
    items = {scene.item["id"]: scene.item for scene in scenes if scene.item}
    return {"type": "FeatureCollection", "features": list(items.values())} if items else None


def say_what_is_masked(scenes: Sequence[Scene]) -> None:
    """Say, for each set of scenes with the same quality bands, what they can and cannot mask."""
    groups: dict[frozenset[Reason], list[str]] = {}
    for scene in scenes:
        groups.setdefault(frozenset(scene.masks), []).append(scene.name)
    for masks, names in groups.items():
        masked = ["fill", *(why.name.lower() for why in MASKABLE if why in masks)]
        log.info("%s%s: masking %s", names[0], " and others" * (len(names) > 1), ", ".join(masked))
        if lacking := [phrase(f"imagery.{why.name.lower()}") for why in MASKABLE if why not in masks]:
            warn("imagery.not_masked", scenes=some_of(names), classes=lacking)
    if by_brightness := [scene.name for scene in scenes if scene.cloud_above]:
        assume("imagery.bright_is_cloud", scenes=some_of(by_brightness))


def compare(trained: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuse imagery of another kind or family than a model learnt from; warn of another sensor or season."""
    if unlike := _unlike(trained, given):
        raise InputError(
            f"The model learnt from imagery that is {unlike[0]}; this is {unlike[1]}. "
            "Use imagery of the model's kind and sensor, or train on this imagery."
        )
    _warn_of_differences("model", trained, given)
    if (learnt := trained.get("views", "all")) != given["views"]:
        warn("imagery.model_views", first=learnt, second=given["views"])


def compare_dates(before: Sequence[Scene], after: Sequence[Scene]) -> None:
    """Refuse two dates of different kinds or families; warn of another sensor or season."""
    first, second = describe(before), describe(after)
    if unlike := _unlike(first, second):
        raise InputError(
            f"The imagery of --before is {unlike[0]}, and that of --after is {unlike[1]}: the difference "
            "would be taken for change. Use one kind and sensor for both dates."
        )
    _warn_of_differences("dates", first, second)


def _unlike(first: dict[str, Any], second: dict[str, Any]) -> tuple[str, ...]:
    """What each is, if one model cannot serve both."""
    if first["kind"] and second["kind"] and first["kind"] != second["kind"]:
        return _kind(first["kind"]).text(), _kind(second["kind"]).text()
    families = families_of(first["sensors"]), families_of(second["sensors"])
    if all(families) and families[0] != families[1]:
        return tuple(f"from the sensor {' and '.join(names)}" for names in families)
    return ()


def _warn_of_differences(what: str, first: dict[str, Any], second: dict[str, Any]) -> None:
    if first["kind"] != second["kind"]:
        warn(f"imagery.{what}_kind", first=_kind(first["kind"]), second=_kind(second["kind"]))
    if first["sensors"] and (others := sorted(set(second["sensors"]) - set(first["sensors"]))):
        warn(f"imagery.{what}_sensor", first=first["sensors"], second=others)
    seasons = first.get("seasons") or {}, second.get("seasons") or {}
    pairs = [(seasons[0][name], seasons[1][name]) for name in seasons[0] if name in seasons[1]]
    for known, given in ((a["months"], b["months"]) for a, b in pairs or [(first, second)]):
        if known and any(min(min((m - k) % 12, (k - m) % 12) for k in known) > 1 for m in given):
            warn(f"imagery.{what}_season", first=known, second=given)
