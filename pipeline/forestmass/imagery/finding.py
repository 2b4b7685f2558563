"""The scenes that the options name."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from itertools import pairwise
from pathlib import Path

from forestmass.errors import InputError, Problems
from forestmass.imagery.footprint import with_footprints
from forestmass.imagery.periods import Period, When, in_period, periods_of
from forestmass.imagery.ranking import most_views, ranked
from forestmass.imagery.scene import Scene
from forestmass.imagery.screening import needed
from forestmass.imagery.selection import compare_dates, refuse_mixtures, some_of
from forestmass.imagery.sources.catalogues import lists_items
from forestmass.imagery.sources.deliveries import LOST, Delivery, find_deliveries
from forestmass.imagery.sources.listed import latest_versions, listed_deliveries
from forestmass.imagery.sources.opener import Opener
from forestmass.imagery.sources.source import EXTRA_BANDS, Hints
from forestmass.imagery.transfer import gigabytes
from forestmass.notices import Notice, tell, warn, withheld
from forestmass.options.marks import split
from forestmass_tiles.read.raster import open_ahead
from forestmass_tiles.read.tiff_pixels import forget_blocks
from forestmass_tiles.run.runner import on_threads, on_workers
from forestmass_tiles.web.addresses import is_remote

log = logging.getLogger(__name__)
Seasons = Mapping[When, tuple[Scene, ...]]  # the scenes of each composite
Periods = Mapping[When, Period | None]
Opened = list[Scene] | InputError  # a delivery's scenes, or why it is lost
MAX_LOST = 0.2  # of the listed scenes of a period
_AT_ONCE = 32  # remote scenes that one task looks at together
LONG_LIST, _BATCH = 256, 32  # scenes: more than the first are opened in batches of the second, and packed
_MOST_PROBLEMS = 8


def find_seasons(opener: Opener, scratch: Path) -> Seasons:
    """The scenes of each composite that reach into the region. Empty without imagery."""
    options = opener.options
    if not options.imagery:
        return {}
    periods = periods_of(options)
    scenes = _all_scenes(_chosen(opener, periods), opener, scratch, periods)
    if not scenes:
        raise InputError(
            f"{opener.region.path}: no scene reaches into this region. Check --imagery, and --region-crs."
            if opener.region
            else f"{options.imagery[0]}: no imagery of these dates here. Give band files, bundles or a stack."
        )
    if When() not in periods:
        _refuse_unclear_dates(scenes, periods)
    if options.topographic_correction and (
        done := [scene.name for scene in scenes if scene.terrain_corrected]
    ):
        warn("imagery.corrected_already", scenes=some_of(done))
    seasons = {}
    for when, period in periods.items():
        own = [replace(scene, season=when.season) for scene in scenes if in_period(scene.dates, period)]
        if not own:
            raise InputError(
                f"{_typed(when, period)}: no scene of these dates reaches into the region. Widen them."
            )
        refuse_mixtures(own, period, blend_sensors=options.blend_sensors)
        is_unread = options.command == "check" and any(scene.is_listed_remotely for scene in own)
        if options.totals_ground and not (opener.region or is_unread):
            own = with_footprints(own, must_be_sure=not getattr(options, "map_only", False))
        seasons[when] = tuple(ranked(own, most_views(options), opener.region, may_read=not is_unread))
    for when, period in periods.items():
        if when.season:  # the seasons of one date must be alike too
            refuse_mixtures(scenes_at(seasons, when.date), period, blend_sensors=options.blend_sensors)
    for earlier, later in pairwise(options.periods):
        compare_dates(scenes_at(seasons, earlier), scenes_at(seasons, later))
    if any(scene.item for scene in scenes):
        size = gigabytes(seasons, opener.region, _hints(opener).extra)
        verb = "fetch" if any(scene.is_listed_remotely for scene in scenes) else "read"
        log.info("%d scene%s, with about %.2g GB to %s", len(scenes), "s" * (len(scenes) > 1), size, verb)
    return seasons


def scenes_at(seasons: Seasons, date: str | None = None) -> list[Scene]:
    """The scenes of all seasons, at one date or at all dates."""
    return [scene for when, scenes in seasons.items() if date in (None, when.date) for scene in scenes]


def chosen_deliveries(opener: Opener) -> list[Delivery]:
    """The imagery of the options' dates, not yet opened."""
    if opener.options.season:
        raise InputError(
            "--season makes composites, and here each scene is mapped alone. Use `forestmass predict`."
        )
    return _chosen(opener, periods_of(opener.options))


def scenes_of(delivery: Delivery, opener: Opener, scratch: Path) -> list[Scene]:
    """A delivery's scenes that reach into the region, to be mapped on their own."""
    scenes = _all_scenes([delivery], opener, scratch, periods_of(opener.options))
    scenes = with_footprints(scenes, must_be_sure=False)
    return ranked(scenes, most_views(opener.options), opener.region, may_read=True)


def _typed(when: When, period: Period | None) -> str:
    """The flag that gave a composite's period, for messages."""
    return when.flag + "/".join(map(str, period or ()))


def _chosen(opener: Opener, of_composites: Periods) -> list[Delivery]:
    periods = {_typed(when, period): period for when, period in of_composites.items()}
    options = opener.options
    found = find_deliveries([address for address in options.imagery if not lists_items(address)])
    lists = sorted(set(filter(lists_items, options.imagery)))
    listed = latest_versions([d for x in lists for d in listed_deliveries(x, options, opener.area, periods)])
    if not listed and options.max_cloud is not None:
        warn("imagery.max_cloud_unused")
    found = _unskipped(
        sorted(found + listed, key=lambda delivery: delivery.name), split(",".join(options.skip_scene))
    )
    for flag, period in periods.items():
        if found and not any(in_period(delivery.dates, period) for delivery in found):
            dates = sorted(delivery.dates[0] for delivery in found if delivery.dates)
            raise InputError(f"{flag}: no scene lies there. They run from {dates[0]} to {dates[-1]}.")
    return [d for d in found if any(in_period(d.dates, period) for period in periods.values())]


def _unskipped(deliveries: list[Delivery], skipped: Sequence[str]) -> list[Delivery]:
    names = [{each.name, *([each.item.id] if each.item else ())} for each in deliveries]
    if unknown := sorted(set(skipped).difference(*names)):
        nearest = get_close_matches(unknown[0], [each.name for each in deliveries], 1, 0)
        raise InputError(
            f"--skip-scene {unknown[0]}: there is no such scene. The nearest is {''.join(nearest)}."
        )
    return [each for each, own in zip(deliveries, names, strict=True) if own.isdisjoint(skipped)]


def _all_scenes(
    deliveries: Sequence[Delivery], opener: Opener, scratch: Path, periods: Periods
) -> list[Scene]:
    """Those that the composites need. A listed scene that is lost is left out, and others may take its place."""
    views = most_views(opener.options)
    found: dict[Delivery, list[Scene]] = {}
    lost: dict[Delivery, InputError] = {}
    while True:
        alive = [each for each in deliveries if each not in lost]
        new = [each for each in needed(alive, periods.values(), views, opener) if each not in found]
        if any(is_remote(file.address) for each in new for file in each.rasters):
            log.info("Opening %d of %d scenes", len(new), len(deliveries))
        opened = _open_many(opener, scratch, new) if len(new) > LONG_LIST else _open(opener, scratch, new)
        for delivery, result in zip(new, opened, strict=True):
            if isinstance(result, InputError):
                lost[delivery] = result
            else:
                found[delivery] = result
        if lost.keys().isdisjoint(new):
            break
        _refuse_too_many(deliveries, lost, periods)
    if lost:
        warn("imagery.scenes_lost", scenes=[each.name for each in deliveries if each in lost])
    is_screened = len(found) + len(lost) < len(deliveries)
    scenes = (replace(scene, is_screened=is_screened) for each in deliveries for scene in found.get(each, ()))
    return [scene for scene in scenes if any(in_period(scene.dates, period) for period in periods.values())]


def _open(opener: Opener, scratch: Path, deliveries: Sequence[Delivery]) -> list[Opened]:
    hints, errors = _hints(opener), dict[Delivery, InputError]()

    def opened(delivery: Delivery) -> Opened:
        try:
            return delivery.scenes(hints, scratch, opener.touches)
        except InputError as error:
            if not (delivery.item and isinstance(error, LOST)):
                errors[delivery] = error
            return InputError(str(error))

    remote = [(x.address, x.access) for each in deliveries for x in each.rasters if is_remote(x.address)]
    open_ahead(remote)
    found = on_threads(opened, deliveries, None if remote else 1, group=_AT_ONCE)
    _raise_some(errors[each] for each in deliveries if each in errors)
    return found


def _open_many(opener: Opener, scratch: Path, deliveries: Sequence[Delivery]) -> list[Opened]:
    """A long list, in batches and packed. Items go to the cluster, if there is one: a bundle is unpacked here."""
    batches = [deliveries[start : start + _BATCH] for start in range(0, len(deliveries), _BATCH)]
    run = on_workers if all(each.item for each in deliveries) else on_threads
    done = run(partial(_open_packed, opener, scratch), batches, 1, "Batches of scenes", 1)
    for notice in (notice for _, notices in done for notice in notices):
        tell(notice)
    return [result for opened, _ in done for result in opened]


def _open_packed(
    opener: Opener, scratch: Path, batch: Sequence[Delivery]
) -> tuple[list[Opened], list[Notice]]:
    with withheld() as notices:
        opened = _open(opener, scratch, batch)
    forget_blocks()  # of the samples, which would fill the cache long before a tile needs them
    return [x if isinstance(x, InputError) else [scene.packed() for scene in x] for x in opened], notices


def _raise_some(errors: Iterable[InputError], advice: Sequence[str] = ()) -> None:
    """Raise the first few errors together, if there are any."""
    messages = list(dict.fromkeys(line for error in errors for line in str(error).splitlines()))
    if rest := messages[_MOST_PROBLEMS:]:
        messages[_MOST_PROBLEMS:] = [f"{len(rest)} more scenes have such problems."]
    Problems([*messages, *advice]).raise_any()


def _refuse_too_many(
    deliveries: Sequence[Delivery], lost: Mapping[Delivery, InputError], periods: Periods
) -> None:
    for period in periods.values():
        own = [each for each in deliveries if each.item and in_period(each.dates, period)]
        if len(names := [each.name for each in own if each in lost]) > MAX_LOST * len(own):
            advice = (
                f"{len(names)} of the {len(own)} listed scenes are gone or truncated, which is over a fifth. "
                f"Try another --catalog, or go on without them: --skip-scene {','.join(names)}"
            )
            errors = [lost[each] for each in own if each in lost]
            _raise_some(errors, [advice] if len(names) < len(own) else [])


def _hints(opener: Opener) -> Hints:
    given = opener.options
    elevation, azimuth = given.sun_elevation, given.sun_azimuth
    return Hints(
        bands=split(given.bands),
        scale=given.scale,
        offset=given.offset,
        kind=given.reflectance,
        sun=None if elevation is None or azimuth is None else (elevation, azimuth),
        open=opener.raster,
        region=opener.region,
        resolution=given.resolution,
        extra=[band for band in EXTRA_BANDS if band in f"{given.extra} {getattr(given, 'features', '')}"],
        may_lack_swir=given.command == "features",
        headers_only=given.command == "check",
    )


def _refuse_unclear_dates(scenes: Sequence[Scene], periods: Periods) -> None:
    """A scene of one day may serve two overlapping seasons, but never two dates."""
    names = {when: " ".join(filter(None, when)) for when in periods}
    for scene in scenes:
        if not scene.dates:
            raise InputError(
                f"{scene.name}: its name gives no date, so it could belong to any of {', '.join(names.values())}. "
                "Put its day in its name, as in scene_2024-03-01.tif."
            )
        fits = [when for when, period in periods.items() if in_period(scene.dates, period)]
        if len(fits) > 1 and (fits[0].date != fits[-1].date or scene.dates[0] != scene.dates[1]):
            raise InputError(
                f"{scene.name}: by its date it belongs to both {names[fits[0]]} and {names[fits[-1]]}. "
                "Choose periods that do not overlap, or put its day in its name."
            )
