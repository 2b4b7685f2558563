"""`forestmass plan`: where to measure."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from forestmass.errors import InputError
from forestmass.model.training import MIN_PLOTS
from forestmass.notices import warn
from forestmass.options.entry import command
from forestmass.options.estimate import EstimateOptions, check_estimate_options, parse_precision
from forestmass.options.outputs import output_file
from forestmass.planning.draw import draw_plan
from forestmass.planning.files import SUFFIXES, draw_map, write_plots
from forestmass.planning.options import MAX_COUNT, PlanOptions
from forestmass.planning.precision import Pilot
from forestmass.planning.strata import ForestStrata
from forestmass.site import Site
from forestmass.workflow.open import open_inputs, scratch_folder

log = logging.getLogger(__name__)


@command(PlanOptions)
def plan(options: PlanOptions) -> dict[str, Any]:
    """Draw plots, and write them to `out` with their reserves and a map beside it. Returns the plots' columns.

    With `precision` in place of `count`, the number is what that takes with the map. With no `out` either,
    nothing is drawn, and the result is the plots needed `with_map` and `without_map`.
    """
    pilot, out = _earlier_run(options), options.out
    if pilot and options.precision and not options.count and (not out or out.is_dir() or not out.suffix):
        if not (options.strata or options.zones):
            return _plots_needed(options, pilot, None)
        with scratch_folder() as scratch:
            _, strata, pilot = _open(options, scratch, pilot)
        return _plots_needed(options, pilot, strata)
    if not (options.count or options.precision):
        raise InputError(f"Give --count, up to {MAX_COUNT:,} plots, or a --precision.")
    if not out or out.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out must name a file that ends in {', '.join(SUFFIXES)}.")
    spare, picture = out.with_stem(f"{out.stem}_reserves"), out.with_name(f"{out.stem}_map.png")
    with output_file(options, out, [picture.name, spare.name]) as staged, scratch_folder() as scratch:
        site, strata, pilot = _open(options, scratch, pilot)
        count = _count(options, pilot, strata)
        deviations = pilot.deviations["with_map"] if pilot else None
        counts = strata.allocated(count, options.min_plots, deviations) if strata else np.array([count])
        drawn = draw_plan(site, counts, options.reserves, options.seed, strata)
        write_plots(staged, drawn.columns())
        if len(drawn.reserves):
            write_plots(staged.with_name(spare.name), drawn.columns(reserves=True))
        draw_map(staged.with_name(picture.name), site.grid, drawn, options.language)
    log.info(
        "%s: %d plots. Enter their biomass in t/ha, and leave blank those that you cannot reach", out, count
    )
    if len(drawn.reserves):
        order = "their order" + " within each stratum" * bool(strata)
        log.info("%s: %d reserves, to be used in %s", spare, len(drawn.reserves), order)
    log.info("%s: the map", picture)
    return drawn.columns()


def _earlier_run(options: PlanOptions) -> Pilot | None:
    """The run of --summary, at --level. For a precision, that in a config's output folder will do."""
    path, out = options.summary, options.out
    if options.precision:
        parse_precision(options.precision)
        path = path or (out if out and out.is_dir() else None)
        if not (path or options.count):
            raise InputError(
                "--precision needs --summary, the summary.json of an earlier run on such forest."
            )
        if not path:
            warn("planning.precision_unknown")
    elif path and not (options.strata or options.zones):
        raise InputError("--summary needs --precision, or --strata or --zones to share the plots among.")
    if not path:
        return None
    pilot = Pilot.read(path)
    check_estimate_options(stated := EstimateOptions(level=options.level or pilot.level), "", None)
    return replace(pilot, level=stated.confidence)


def _open(
    options: PlanOptions, scratch: Path, pilot: Pilot | None
) -> tuple[Site, ForestStrata | None, Pilot | None]:
    """The site, its strata if it has any, and the earlier run's deviations within those."""
    site = open_inputs(options, scratch).site
    if not (options.strata or options.zones):
        return site, None, pilot
    if options.strata and options.zones:
        log.info("The plots are drawn in --strata, so --zones has no use here")
    strata = ForestStrata.of(site, options.min_plots)
    return site, strata, pilot and replace(pilot, deviations=pilot.deviations_in(site, strata))


def _count(options: PlanOptions, pilot: Pilot | None, strata: ForestStrata | None) -> int:
    needed = _plots_needed(options, pilot, strata) if pilot and options.precision else {}
    count: int = options.count or needed["with_map"]
    if count > MAX_COUNT:
        raise InputError(f"Give --count, up to {MAX_COUNT:,} plots, or a --precision that takes no more.")
    if count < MIN_PLOTS:
        warn("planning.too_few", least=MIN_PLOTS)
    return count


def _plots_needed(options: PlanOptions, pilot: Pilot | None, strata: ForestStrata | None) -> dict[str, Any]:
    """A precision that no number of plots reaches is refused, unless --count says how many to draw."""
    assert pilot and options.precision
    precision = parse_precision(options.precision)
    ground = (strata.area_ha, options.min_plots) if strata else (np.ones(1), MIN_PLOTS)
    needed = pilot.plots_needed(precision, *ground)
    if needed["with_map"]:
        log.info(
            "±%g%% at %g%% confidence takes %s plots with the map, and %s without",
            *(100 * precision, 100 * pilot.level, *(count or "too many" for count in needed.values())),
        )
    elif options.count:
        warn("planning.out_of_reach", precision=100 * precision, level=100 * pilot.level)
    else:
        raise pilot.out_of_reach(precision, *ground)
    return needed
