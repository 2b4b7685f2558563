"""`forestmass plan`: where to measure."""

import logging
from pathlib import Path
from typing import Any

from forestmass.errors import InputError
from forestmass.model.training import MIN_PLOTS
from forestmass.notices import warn
from forestmass.options.entry import command
from forestmass.options.outputs import output_file
from forestmass.planning.draw import draw_plan
from forestmass.planning.files import SUFFIXES, draw_map, write_plots
from forestmass.planning.options import MAX_COUNT, PlanOptions
from forestmass.planning.precision import Pilot, parse_precision
from forestmass.workflow.open import open_inputs, scratch_folder

log = logging.getLogger(__name__)


@command(PlanOptions)
def plan(options: PlanOptions) -> dict[str, Any]:
    """Draw plots, and write them to `out` with their reserves and a map beside it. Returns the plots' columns.

    With `precision` in place of `count`, the number is what that takes with the map. With no `out` either,
    nothing is drawn, and the result is the plots needed `with_map` and `without_map`.
    """
    count, out = options.count, options.out
    if options.precision:
        needed = _plots_needed(options, parse_precision(options.precision))
        if not count and (not out or out.is_dir()):
            return needed
        count = count or needed["with_map"]
    if not count or count > MAX_COUNT:
        raise InputError(f"Give --count, up to {MAX_COUNT:,} plots, or a --precision that takes no more.")
    if not out or out.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out must name a file that ends in {', '.join(SUFFIXES)}.")
    if count < MIN_PLOTS:
        warn("planning.too_few", least=MIN_PLOTS)
    return _draw(options, count, -(-count // 5) if options.reserves is None else options.reserves, out)


def _plots_needed(options: PlanOptions, precision: float) -> dict[str, int]:
    earlier = options.summary or (options.out if options.out and options.out.is_dir() else None)
    if not earlier:
        raise InputError("--precision needs --summary, the summary.json of an earlier run on such forest.")
    pilot = Pilot.read(earlier)
    needed = pilot.plots_needed(precision)
    log.info(
        "±%g%% at %g%% confidence takes %d plots with the map, and %d without",
        *(100 * precision, 100 * pilot.level, needed["with_map"], needed["without_map"]),
    )
    return needed


def _draw(options: PlanOptions, count: int, reserves: int, out: Path) -> dict[str, Any]:
    spare, picture = out.with_stem(f"{out.stem}_reserves"), out.with_name(f"{out.stem}_map.png")
    with output_file(options, out, [picture.name, spare.name]) as staged, scratch_folder() as scratch:
        site = open_inputs(options, scratch).site
        drawn = draw_plan(site, count, reserves, options.seed)
        write_plots(staged, drawn.columns())
        if reserves:
            write_plots(staged.with_name(spare.name), drawn.columns(reserves=True))
        draw_map(staged.with_name(picture.name), site.grid, drawn, options.language)
    log.info(
        "%s: %d plots. Enter their biomass in t/ha, and leave blank those that you cannot reach", out, count
    )
    if reserves:
        log.info("%s: %d reserves, to be used in their order", spare, len(drawn.reserves))
    log.info("%s: the map", picture)
    return drawn.columns()
