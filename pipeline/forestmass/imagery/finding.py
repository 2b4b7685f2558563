"""The scenes that the options name."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from forestmass.errors import InputError, Problems
from forestmass.imagery.periods import Period, in_period, parse_period, parse_seasons
from forestmass.imagery.scene import Scene
from forestmass.imagery.selection import refuse_mixtures
from forestmass.imagery.sources.deliveries import Delivery, Hints, find_deliveries
from forestmass.imagery.sources.opener import Opener
from forestmass.options.marks import split

Seasons = dict[str, tuple[Scene, ...]]  # the scenes of each composite by its name, which is "" for a lone one


Periods = Mapping[str, Period | None]


def find_seasons(opener: Opener, scratch: Path, periods: Periods | None = None) -> Seasons:
    """All scenes that reach into the region, by the options' periods or by `periods`. Empty without imagery."""
    periods = periods or _periods(opener)
    problems, scenes = Problems(), []
    for delivery in chosen_deliveries(opener, periods):
        with problems.gather():
            scenes += scenes_of(delivery, opener, scratch, periods)
    problems.raise_any()
    if opener.options.imagery and not scenes:
        raise InputError(
            f"{opener.region.path}: no scene reaches into this region. Check --imagery, and --region-crs."
            if opener.region
            else f"{opener.options.imagery[0]}: no imagery here. Give band files, bundles or a stack."
        )
    seasons = {
        name: tuple(replace(s, season=name) for s in scenes if in_period(s.dates, period))
        for name, period in periods.items()
    }
    for name, own in seasons.items():
        refuse_mixtures(own, periods[name])
    return seasons if scenes else {}


def chosen_deliveries(opener: Opener, periods: Periods | None = None) -> list[Delivery]:
    """The imagery of the chosen dates, not yet opened."""
    periods = periods or _periods(opener)
    found = find_deliveries(opener.options.imagery)
    for name, period in periods.items():
        if found and period and not any(in_period(delivery.dates, period) for delivery in found):
            dates = sorted(delivery.dates[0] for delivery in found if delivery.dates)
            raise InputError(
                f"{name or '--dates'} {period[0]}/{period[1]}: no scene lies there. They run from {dates[0]} to {dates[-1]}."
            )
    return [d for d in found if any(in_period(d.dates, period) for period in periods.values())]


def scenes_of(
    delivery: Delivery, opener: Opener, scratch: Path, periods: Periods | None = None
) -> list[Scene]:
    """A delivery's scenes that reach into the region."""
    given, periods = opener.options, periods or _periods(opener)
    elevation, azimuth = given.sun_elevation, given.sun_azimuth
    sun = None if elevation is None or azimuth is None else (elevation, azimuth)
    hints = Hints(split(given.bands), given.scale, given.offset, given.reflectance, sun, opener.raster)
    return [
        s
        for s in delivery.scenes(hints, scratch, opener.touches)
        if any(in_period(s.dates, p) for p in periods.values())
    ]


def _periods(opener: Opener) -> Periods:
    given = opener.options
    return parse_seasons(given.season) or {"": parse_period(given.dates) if given.dates else None}
