"""`forestmass check`: all that can be wrong with a run's inputs, at once and before any long work."""

import logging
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

from forestmass.errors import InputError, Problems
from forestmass.imagery.transfer import gigabytes
from forestmass.notices import warn
from forestmass.options.commands import CheckOptions
from forestmass.options.entry import command
from forestmass.workflow.footprint_checks import usable_footprints
from forestmass.workflow.forecast import forecast
from forestmass.workflow.open import Inputs, open_inputs, scratch_folder
from forestmass.workflow.sample import feature_names, sample_survey
from forestmass_tiles.grid import LONLAT, on_any
from forestmass_tiles.run.runner import core_count, running_on

log = logging.getLogger(__name__)


@command(CheckOptions, despite_unknown_keys=True)
def check(options: CheckOptions) -> dict[str, Any]:
    """Check the inputs of `run`, writing nothing. Raises `InputError` with a line for each problem.

    Of remote STAC Items no band's pixels are fetched, so plots under cloud count as used.
    The key `forecast` estimates the time, transfer and disk that the map will take.
    """
    problems, cores = Problems(), _cores(options)
    with scratch_folder() as scratch, ExitStack() as here:
        if not cores:
            here.enter_context(running_on("threads"))
        inputs = open_inputs(options, scratch, deferred=problems, thorough=True)
        here.enter_context(
            running_on("threads")
        )  # workers open long lists of Items, but cannot see `scratch`
        site, stack, used = inputs.site, inputs.site.stack, 0
        if is_remote := any(scene.is_listed_remotely for scene in stack.scenes):
            used, names = _from_headers(inputs, options, problems)
        elif inputs.survey:
            sampled = sample_survey(inputs, options, problems)
            site, used = sampled.visits.site, int(sampled.visits.usable.sum())
            names = sampled.training.names if sampled.training else []
        else:
            names = feature_names(stack, options)
        found: dict[str, Any] = {"features": names}
        if inputs.survey:
            found["plots"] = {"used": used, "excluded": len(inputs.survey.lon) - used}
        if inputs.lidar and not is_remote:
            at_footprints = usable_footprints(site, inputs.lidar, names, options.lidar_years)
            found["lidar"] = {"used": int(at_footprints.seen.sum()), "excluded": at_footprints.excluded}
        ahead = forecast(site, names, options, cores or 1, may_read=not is_remote)
    if listed := {scene.name for scene in stack.scenes if scene.item}:
        size_gb = gigabytes(stack.seasons, inputs.site.boundaries.region, names)
        found |= {"scenes": len(listed), "gigabytes": size_gb}
    evidence = f"{used} plots" if inputs.survey else "lidar alone"
    log.info(
        "All inputs are sound: %s, and a grid of %d x %d pixels",
        evidence,
        stack.grid.width,
        stack.grid.height,
    )
    ahead.tell()
    return found | {"forecast": asdict(ahead)}


def _cores(options: CheckOptions) -> int:
    """The cores that the run will have. A cluster need not be up yet, and then has none."""
    try:
        cores = core_count(options.workers)
    except InputError:
        cores = 0
    if not cores:
        warn("imagery.no_cluster_yet")
    return cores


def _from_headers(inputs: Inputs, options: CheckOptions, problems: Problems) -> tuple[int, list[str]]:
    """How many plots lie within the scenes' bounds, and the model's features."""
    survey = inputs.survey
    used = int(on_any(inputs.site.sources, survey.lon, survey.lat, LONLAT).sum()) if survey else 0
    if survey and not used:
        problems.messages.append(
            f"{survey.plots.path}: no plot lies on the imagery. Check --plots-crs, and which column is which."
        )
    with problems.gather():
        names = feature_names(inputs.site.stack, options)
    problems.raise_any()
    log.info("No pixel of the imagery was fetched, so it is not yet known which plots are under cloud")
    return used, names
