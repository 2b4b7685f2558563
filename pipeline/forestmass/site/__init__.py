"""A run's ground: its grid, predictors and boundaries, planned before any tile is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from forestmass.errors import Problems
from forestmass.field.region import read_region
from forestmass.imagery.finding import Seasons, find_seasons
from forestmass.imagery.periods import Period
from forestmass.imagery.selection import say_what_is_masked, year_of
from forestmass.imagery.sources.opener import Opener
from forestmass.options.commands import SiteOptions
from forestmass.predictors.correction import with_corrections
from forestmass.predictors.opening import PredictorFiles, open_predictors
from forestmass.predictors.stack import Stack
from forestmass.site.boundaries import Boundaries, open_boundaries
from forestmass.site.grid import choose_grid
from forestmass.site.ground import Ground
from forestmass_tiles.grid import Grid
from forestmass_tiles.run.runner import raster_work


@dataclass(frozen=True)
class Site:
    """The predictors and the ground on one grid."""

    stack: Stack
    ground: Ground
    boundaries: Boundaries
    sources: list[Grid]  # of the rasters whose footprint stands in for a region
    workers: int | None
    is_whole: bool = True  # false if a raster of predictors could not be opened

    @property
    def grid(self) -> Grid:
        """The output grid."""
        return self.stack.grid


@dataclass(frozen=True)
class SiteFiles:
    """All of a site but its scenes, opened and not yet on a grid."""

    options: SiteOptions
    opener: Opener
    predictors: PredictorFiles
    boundaries: Boundaries

    @classmethod
    def open(cls, options: SiteOptions, opener: Opener, problems: Problems) -> "SiteFiles":
        """What is wrong goes to `problems`, and that input is left out."""
        predictors = open_predictors(options, opener, problems)
        return cls(options, opener, predictors, open_boundaries(options, opener, problems))

    def site(self, seasons: Seasons, *, footprint_only: bool = False) -> Site:
        """The site of some scenes, from the files' headers alone: the scenes are not yet corrected.

        With `footprint_only`, the part of the region beyond the scenes is left out of it.
        """
        scenes, region = [scene for scenes in seasons.values() for scene in scenes], self.boundaries.region
        say_what_is_masked(scenes)
        sources = [scene.grid for scene in scenes] or self.predictors.footprint
        grid = choose_grid(region, self.options, sources, within_sources=footprint_only)
        stack = self.predictors.stack(grid, seasons, bounded=region is not None and not footprint_only)
        is_whole = self.predictors.whole and bool(scenes) == bool(self.options.imagery)
        return Site(
            stack, Ground.on(grid, self.boundaries), self.boundaries, sources, self.options.workers, is_whole
        )

    def corrected(self, site: Site) -> Site:
        """The site with a topographic correction fitted to each scene, if that is asked for."""
        if not self.options.topographic_correction:
            return site
        return replace(site, stack=with_corrections(site.stack, site.workers))


def opener_of(options: SiteOptions, problems: Problems) -> Opener:
    """For the options' region, or for none if that cannot be read."""
    region = None
    with problems.gather():
        region = read_region(options) if options.region else None
    return Opener(options, options.datum_shift, region)


def open_site(
    options: SiteOptions, scratch: Path, problems: Problems, periods: dict[str, Period] | None = None
) -> Site | None:
    """What cannot be opened is noted in `problems` and left out. None if that leaves no ground to check.

    `periods` name the seasons, in place of the options' own.
    """
    opener, seasons, site = opener_of(options, problems), {}, None
    with problems.gather():
        seasons = find_seasons(opener, scratch, periods=periods)
    if periods:
        years = [year_of(seasons.get(name, ())) or period[1].year for name, period in periods.items()]
    else:
        years = list(filter(None, [year_of(scene for scenes in seasons.values() for scene in scenes)]))
    files = SiteFiles.open(options, replace(opener, years=tuple(years)), problems)
    has_footprint = seasons or (not options.imagery and files.predictors.whole)
    has_bounds = files.boundaries.region if options.region else has_footprint
    if has_bounds and (seasons or files.predictors.footprint):
        with problems.gather():
            site = files.site(seasons)
            site = files.corrected(site)
    return site


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Raster work with a temporary folder for unpacked bundles, for commands that cannot resume."""
    with TemporaryDirectory(prefix="forestmass-") as folder, raster_work():
        yield Path(folder)
