"""The first stage: opening a command's plots and rasters, and checking them before any tile is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from forestmass.errors import Problems
from forestmass.field.plot_status import with_status
from forestmass.field.plots.dates import decimal_year
from forestmass.field.region import read_region
from forestmass.field.survey import Survey, read_survey
from forestmass.field.visits import read_visits
from forestmass.imagery.finding import Seasons, find_seasons, scenes_at
from forestmass.imagery.periods import Period, date_periods, last_year
from forestmass.imagery.selection import say_what_is_masked, year_of
from forestmass.imagery.sources.opener import Opener
from forestmass.lidar.footprints import Footprints
from forestmass.mapping.ready_map import map_stack, open_map, year_of_map
from forestmass.model.stored import Model
from forestmass.options.commands import AssessOptions, RunOptions, SiteOptions
from forestmass.options.marks import options_of
from forestmass.options.plots import PlotOptions, VisitOptions
from forestmass.predictors.correction import with_corrections
from forestmass.predictors.opening import PredictorFiles, open_predictors
from forestmass.site import Site
from forestmass.site.boundaries import Boundaries, open_boundaries
from forestmass.site.design import check_design_choice
from forestmass.site.grid import choose_grid, grid_over
from forestmass.site.ground import Ground
from forestmass.site.preflight import check_site
from forestmass.site.value_checks import check_values
from forestmass.workflow.stored_model import check_fit
from forestmass_tiles.run.runner import raster_work


@dataclass(frozen=True)
class Inputs:
    """The ground with its predictors by date, and the survey and the lidar if the command has them."""

    site: Site
    survey: Survey | None
    lidar: Footprints | None = None


def open_inputs(
    options: SiteOptions,
    scratch: Path,
    *,
    model: Model | None = None,
    deferred: Problems | None = None,
    thorough: bool = False,
) -> Inputs:
    """Every check runs if what it needs could be opened, and all their problems are raised together.

    A stored `model` must fit the predictors. If the plots can still be sampled, the problems go to `deferred`
    instead, to be raised with those of the sampling. With `thorough`, more pixels are checked.
    """
    problems, periods, survey = deferred or Problems(), date_periods(options), None
    problems.messages += missing_choices(options)
    if isinstance(options, PlotOptions) and options.plots:
        with problems.gather():
            survey = _read_survey(options, options.datum_shift, periods, need_target=options.totals_ground)
            survey = with_status(survey) if options.totals_ground else survey
    if isinstance(options, RunOptions):
        with problems.gather():
            check_design_choice(options, survey)
    site, opener, is_whole = _open_site(options, scratch, periods, survey, problems)
    lidar = None
    if site and isinstance(options, RunOptions) and options.lidar:
        from forestmass.lidar.reading import read_lidar

        with problems.gather():
            lidar = read_lidar(options, opener, site.coverage, scratch)
    if site and is_whole and model:
        with problems.gather():
            site = check_fit(site, model)
    if site and options.totals_ground:
        check_site(site, problems, survey, thorough=thorough)
    elif site:
        check_values(site, problems, survey)
    if not (deferred and site and is_whole and survey):
        problems.raise_any()
    assert site
    return Inputs(site, survey, lidar)


def missing_choices(options: SiteOptions) -> list[str]:
    """What the options lack: predictors, or a mask, without which a model of forest would be applied to farmland."""
    missing = _lacks_of_evidence(options) if isinstance(options, RunOptions) else []
    if not options.has_predictors and (options.needs_predictors or not options.region):
        alone = "" if options.needs_predictors else " To work from plots alone, give --region."
        missing.append(f"There are no predictors. Give --imagery, --layer or --dem.{alone}")
    elif (
        not options.has_predictors
        and isinstance(options, RunOptions)
        and (options.map_only or options.features or options.lidar)
    ):
        missing.append(
            "--lidar, --map-only and --features need predictors. Give --imagery, --layer or --dem."
        )
    makes_model_map = (
        options.totals_ground and options.has_predictors and not isinstance(options, AssessOptions)
    )
    if options.totals_ground and options.masks and options.all_land:
        missing.append("Give --mask or --all-land, not both.")
    elif makes_model_map and not (options.masks or options.all_land):
        missing.append(
            "Say where the forest is with --mask, or set --all-land if the plots stand for all land here."
        )
    return missing


def _lacks_of_evidence(options: RunOptions) -> list[str]:
    if not (options.plots or options.lidar):
        return [f"--plots is needed{', or --lidar' if 'lidar' in options_of(options) else ''}."]
    if options.lidar and options.recipe == "paper":
        return ["--recipe paper is the study's own, for plots alone. Leave it out, or --lidar."]
    return []


def _read_survey(
    options: PlotOptions, datum_shift: str | None, periods: dict[str, Period | None], *, need_target: bool
) -> Survey:
    if not isinstance(options, VisitOptions):
        return read_survey(options, datum_shift, need_target=need_target)
    spans = [(decimal_year(period[0]), decimal_year(period[1])) for period in periods.values() if period]
    return read_visits(options, datum_shift, spans)


def _open_site(
    options: SiteOptions,
    scratch: Path,
    periods: dict[str, Period | None],
    survey: Survey | None,
    problems: Problems,
) -> tuple[Site | None, Opener, bool]:
    """The site without what could not be opened, if any ground is left; its opener; and whether no predictor failed."""
    seasons: Seasons = {}
    opener, site = opener_of(options, problems), None
    with problems.gather():
        seasons = find_seasons(opener, scratch)
    years = {date: year_of(scenes_at(seasons, date)) or last_year(period) for date, period in periods.items()}
    files = SiteFiles.open(opener := replace(opener, years=years), problems, survey)
    is_whole = files.predictors.whole and bool(seasons) == bool(options.imagery)
    has_rasters = seasons or files.predictors.footprint
    if options.region:
        has_ground = opener.region and (has_rasters or not options.has_predictors)
    else:
        has_ground = seasons or (has_rasters and is_whole)
    if has_ground:
        with problems.gather():
            site = files.site(seasons)
            site = files.corrected(site)
    return site, opener, is_whole


def opener_of(options: SiteOptions, problems: Problems) -> Opener:
    """An opener of rasters for the options' region, or for no region if that cannot be read."""
    region = None
    with problems.gather():
        region = read_region(options) if options.region else None
    return Opener(options, region)


@dataclass(frozen=True)
class SiteFiles:
    """All of a site but its scenes, opened and not yet on a grid. `batch` shares it among its scenes."""

    options: SiteOptions
    predictors: PredictorFiles
    boundaries: Boundaries

    @classmethod
    def open(cls, opener: Opener, problems: Problems, survey: Survey | None = None) -> "SiteFiles":
        """What is wrong goes to `problems`, and that input is left out."""
        options = opener.options
        if isinstance(options, AssessOptions):
            predictors = open_map(options, opener, problems)
            opener = replace(opener, years={"": year_of_map(predictors, survey)})
        else:
            predictors = open_predictors(opener, problems)
        return cls(options, predictors, open_boundaries(opener, problems))

    def site(self, seasons: Seasons, *, footprint_only: bool = False) -> Site:
        """The site of some scenes, from the files' headers alone: the scenes are not yet corrected.

        With `footprint_only`, the part of the region beyond the scenes is left out of it.
        """
        options, boundaries, scenes = self.options, self.boundaries, scenes_at(seasons)
        say_what_is_masked(scenes)
        sources = [scene.grid for scene in scenes] or self.predictors.footprint
        if not sources and boundaries.region:
            sources = [grid_over(boundaries.region)]
        grid = choose_grid(boundaries.region, options, sources, within_sources=footprint_only)
        if isinstance(options, AssessOptions):
            stack = map_stack(self.predictors, grid, boundaries, options)
        else:
            stack = self.predictors.stack(grid, seasons, bounded=bool(options.region) and not footprint_only)
        return Site(stack, Ground.on(stack.grid, boundaries), boundaries, sources, options.workers)

    def corrected(self, site: Site) -> Site:
        """The site with a topographic correction fitted to each scene, if that is asked for."""
        if not self.options.topographic_correction:
            return site
        return replace(site, stack=with_corrections(site.stack, site.coverage, site.workers))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Raster work with a temporary folder for unpacked bundles, for commands that cannot resume."""
    with TemporaryDirectory(prefix="forestmass-") as folder, raster_work():
        yield Path(folder)
