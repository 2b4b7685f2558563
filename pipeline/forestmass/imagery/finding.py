"""The scenes that the options name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from forestmass.errors import InputError, Problems
from forestmass.imagery.footprint import with_footprints
from forestmass.imagery.periods import Period, in_period, periods_of
from forestmass.imagery.scene import Scene
from forestmass.imagery.selection import refuse_mixtures, some_of
from forestmass.imagery.sources.catalogues import lists_items
from forestmass.imagery.sources.deliveries import Delivery, find_deliveries
from forestmass.imagery.sources.listed import latest_versions, listed_deliveries, say_what_is_ahead
from forestmass.imagery.sources.opener import Opener
from forestmass.imagery.sources.source import Hints
from forestmass.notices import warn
from forestmass.options.marks import split
from forestmass_tiles.addresses import is_remote, public
from forestmass_tiles.raster import open_ahead
from forestmass_tiles.runner import on_threads

Seasons = dict[str, tuple[Scene, ...]]  # the scenes of each composite by its name, which is "" for a lone one
Periods = Mapping[str, Period | None]
_AT_ONCE = 16  # remote scenes that are looked at together
_MOST_PROBLEMS = 8


def find_seasons(opener: Opener, scratch: Path, periods: Periods | None = None) -> Seasons:
    """All scenes that reach into the region. Empty without imagery.

    `periods` stand in for the options' own, and are dates to compare: each is named after its flag.
    """
    options, are_compared = opener.options, periods is not None
    if not options.imagery:
        return {}
    named = periods or periods_of(options)
    flags = _flags(opener, periods)
    scenes = _all_scenes(_chosen(opener, flags), opener, scratch, named)
    if not scenes:
        raise InputError(
            f"{opener.region.path}: no scene reaches into this region. Check --imagery, and --region-crs."
            if opener.region
            else f"{public(options.imagery[0])}: no imagery of these dates here. Give band files, bundles or a stack."
        )
    if "" not in named:
        _refuse_unclear_dates(scenes, named, are_compared=are_compared)
    if len(named) > 1 and not are_compared:
        refuse_mixtures(scenes, next(iter(named.values())), blend_sensors=options.blend_sensors)
    if options.topographic_correction and (
        done := [scene.name for scene in scenes if scene.terrain_corrected]
    ):
        warn("imagery.corrected_already", scenes=some_of(done))
    seasons = {}
    for (name, period), flag in zip(named.items(), flags, strict=True):
        if not (own := [replace(scene, season=name) for scene in scenes if in_period(scene.dates, period)]):
            raise InputError(f"{flag}: no scene of these dates reaches into the region. Widen them.")
        refuse_mixtures(own, period, blend_sensors=options.blend_sensors)
        is_unread = options.command == "check" and any(scene.is_listed_remotely for scene in own)
        if not (opener.region or is_unread or options.command in ("features", "sample")):
            own = with_footprints(own, must_be_sure=not getattr(options, "map_only", False))
        seasons[name] = tuple(own)
    return seasons


def chosen_deliveries(opener: Opener) -> list[Delivery]:
    """The imagery of the options' dates, not yet opened."""
    if opener.options.season:
        raise InputError(
            "--season makes composites, and here each scene is mapped alone. Use `forestmass predict`."
        )
    return _chosen(opener, _flags(opener, None))


def scenes_of(delivery: Delivery, opener: Opener, scratch: Path) -> list[Scene]:
    """A delivery's scenes that reach into the region, to be mapped on their own."""
    return with_footprints(
        _all_scenes([delivery], opener, scratch, periods_of(opener.options)), must_be_sure=False
    )


def _flags(opener: Opener, periods: Periods | None) -> Periods:
    """The periods by the words that gave them."""
    return {
        (f"--{name} " if periods else f"--season {name}=" if name else "--dates ")
        + "/".join(map(str, period or ())): period
        for name, period in (periods or periods_of(opener.options)).items()
    }


def _chosen(opener: Opener, periods: Periods) -> list[Delivery]:
    options = opener.options
    found = find_deliveries([address for address in options.imagery if not lists_items(address)])
    lists = sorted(set(filter(lists_items, options.imagery)))
    listed = latest_versions([d for x in lists for d in listed_deliveries(x, options, opener.area, periods)])
    if listed:
        say_what_is_ahead(listed, opener.area)
    elif options.max_cloud is not None:
        warn("imagery.max_cloud_unused")
    found = sorted(found + listed, key=lambda delivery: delivery.name)
    for flag, period in periods.items():
        if found and not any(in_period(delivery.dates, period) for delivery in found):
            dates = sorted(delivery.dates[0] for delivery in found if delivery.dates)
            raise InputError(f"{flag}: no scene lies there. They run from {dates[0]} to {dates[-1]}.")
    return [d for d in found if any(in_period(d.dates, period) for period in periods.values())]


def _all_scenes(
    deliveries: Sequence[Delivery], opener: Opener, scratch: Path, periods: Periods
) -> list[Scene]:
    """Remote deliveries are opened together."""
    hints = _hints(opener)

    def opened(delivery: Delivery) -> tuple[list[Scene], list[str]]:
        problems, scenes = Problems(), []
        with problems.gather():
            scenes = delivery.scenes(hints, scratch, opener.touches)
        return scenes, problems.messages

    remote = [
        (file.address, file.access) for d in deliveries for file in d.rasters if is_remote(file.address)
    ]
    open_ahead(remote)
    results = on_threads(opened, deliveries, _AT_ONCE) if remote else list(map(opened, deliveries))
    messages = [message for _, messages in results for message in messages]
    more = (
        [f"{len(messages) - _MOST_PROBLEMS} more scenes have such problems."]
        if messages[_MOST_PROBLEMS:]
        else []
    )
    Problems(messages[:_MOST_PROBLEMS] + more).raise_any()
    scenes = (scene for scenes, _ in results for scene in scenes)
    return [scene for scene in scenes if any(in_period(scene.dates, period) for period in periods.values())]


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
        may_lack_swir=given.command == "features",
        headers_only=given.command == "check",
    )


def _refuse_unclear_dates(scenes: Sequence[Scene], periods: Periods, *, are_compared: bool) -> None:
    for scene in scenes:
        if not scene.dates:
            raise InputError(
                f"{scene.name}: its name gives no date, so it could belong to any of {', '.join(periods)}. "
                "Put its day in its name, as in scene_2024-03-01.tif."
            )
        fits = [name for name, period in periods.items() if in_period(scene.dates, period)]
        if len(fits) > 1 and (are_compared or scene.dates[0] != scene.dates[1]):
            raise InputError(
                f"{scene.name}: by its date it belongs to both {fits[0]} and {fits[1]}. "
                "Choose periods that do not overlap, or put its day in its name."
            )
