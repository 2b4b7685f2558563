"""`forestmass check`: all that can be wrong with a run's inputs, at once and before any long work."""

import logging
from typing import Any

from forestmass.errors import Problems
from forestmass.field.survey import Survey
from forestmass.imagery.transfer import gigabytes
from forestmass.mapping.plot_set import open_inputs, sample_survey
from forestmass.options.commands import CheckOptions
from forestmass.options.entry import command
from forestmass.options.marks import split
from forestmass.site import Site, scratch_folder
from forestmass_tiles.grid import LONLAT, on_any

log = logging.getLogger(__name__)


@command(CheckOptions, despite_unknown_keys=True)
def check(options: CheckOptions) -> dict[str, Any]:
    """Check the inputs of `run`, writing nothing. Raises `InputError` with a line for each problem.

    Of remote STAC Items no band's pixels are fetched, so plots under cloud count as used.
    """
    with scratch_folder() as scratch:
        opened = open_inputs(options, scratch, thorough=True)
        site = opened.site
        if site and opened.survey and any(scene.is_listed_remotely for scene in site.stack.scenes):
            found = _from_headers(site, opened.survey, options, Problems(opened.problems))
        else:
            plots = sample_survey(opened, options)
            site, used = plots.site, len(plots.training.y)
            counts = {"used": used, "excluded": len(plots.features.reason) - used}
            found = {"plots": counts, "features": plots.training.names}
    if listed := {scene.name for scene in site.stack.scenes if scene.item}:
        size_gb = gigabytes(site.stack.seasons, site.boundaries.region, found["features"])
        found |= {"scenes": len(listed), "gigabytes": size_gb}
    size = site.grid.width, site.grid.height
    log.info("All inputs are sound: %d plots, and a grid of %d x %d pixels", found["plots"]["used"], *size)
    return found


def _from_headers(site: Site, survey: Survey, options: CheckOptions, problems: Problems) -> dict[str, Any]:
    used = int(on_any(site.sources, survey.lon, survey.lat, LONLAT).sum())
    if not used:
        problems.messages.append(
            f"{survey.plots.path}: no plot lies on the imagery. Check --plots-crs, and which column is which."
        )
    with problems.gather():
        names = split(options.features) or site.stack.usual()
        site.stack.require(
            [name if name in site.stack.available else name.lower() for name in names], "--features"
        )
    problems.raise_any()
    log.info("No pixel of the imagery was fetched, so it is not yet known which plots are under cloud")
    return {"plots": {"used": used, "excluded": len(survey.lon) - used}, "features": names}
