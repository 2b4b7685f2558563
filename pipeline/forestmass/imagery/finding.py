"""The scenes that the options name."""

from pathlib import Path

from forestmass.errors import InputError, Problems
from forestmass.imagery.scene import Scene
from forestmass.imagery.selection import Period, in_period, parse_period, refuse_mixtures
from forestmass.imagery.sources.deliveries import Delivery, Hints, find_deliveries
from forestmass.imagery.sources.opener import Opener
from forestmass.options.marks import split

Seasons = dict[str, tuple[Scene, ...]]  # the scenes of each composite by its name, which is "" for a lone one


def find_seasons(opener: Opener, scratch: Path) -> Seasons:
    """All scenes that reach into the region. Empty without imagery."""
    problems, scenes = Problems(), []
    for delivery in chosen_deliveries(opener):
        with problems.gather():
            scenes += scenes_of(delivery, opener, scratch)
    problems.raise_any()
    if opener.options.imagery and not scenes:
        raise InputError(
            f"{opener.region.path}: no scene reaches into this region. Check --imagery, and --region-crs."
            if opener.region
            else f"{opener.options.imagery[0]}: no imagery here. Give band files, bundles or a stack."
        )
    refuse_mixtures(scenes, _period(opener))
    return {"": tuple(scenes)} if scenes else {}


def chosen_deliveries(opener: Opener) -> list[Delivery]:
    """The imagery of the chosen dates, not yet opened."""
    found = find_deliveries(opener.options.imagery)
    chosen = [delivery for delivery in found if in_period(delivery.dates, _period(opener))]
    if found and not chosen:
        dates = sorted(delivery.dates[0] for delivery in found if delivery.dates)
        raise InputError(
            f"--dates {opener.options.dates}: no scene lies there. They run from {dates[0]} to {dates[-1]}."
        )
    return chosen


def scenes_of(delivery: Delivery, opener: Opener, scratch: Path) -> list[Scene]:
    """A delivery's scenes that reach into the region."""
    given = opener.options
    elevation, azimuth = given.sun_elevation, given.sun_azimuth
    sun = None if elevation is None or azimuth is None else (elevation, azimuth)
    hints = Hints(split(given.bands), given.scale, given.offset, given.reflectance, sun, opener.raster)
    return [s for s in delivery.scenes(hints, scratch, opener.touches) if in_period(s.dates, _period(opener))]


def _period(opener: Opener) -> Period | None:
    return parse_period(opener.options.dates) if opener.options.dates else None
