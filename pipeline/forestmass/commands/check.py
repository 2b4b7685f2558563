"""`forestmass check`: all that can be wrong with a run's inputs, at once and before any long work."""

import logging
from typing import Any

from forestmass.mapping.plot_set import open_inputs, sample_survey
from forestmass.mapping.site import scratch_folder
from forestmass.options.commands import CheckOptions
from forestmass.options.entry import command

log = logging.getLogger(__name__)


@command(CheckOptions, despite_unknown_keys=True)
def check(options: CheckOptions) -> dict[str, Any]:
    """Check the inputs of `run`, writing nothing. Raises `InputError` with a line for each problem."""
    with scratch_folder() as scratch:
        plots = sample_survey(open_inputs(options, scratch, thorough=True), options)
    grid, used = plots.site.grid, len(plots.training.y)
    log.info("All inputs are sound: %d plots, and a grid of %d x %d pixels", used, grid.width, grid.height)
    return {
        "plots": {"used": used, "excluded": len(plots.features.reason) - used},
        "features": plots.training.names,
    }
