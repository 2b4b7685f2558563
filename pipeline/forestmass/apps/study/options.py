"""The options of `study`."""

from typing import Annotated

from annotated_types import Interval

from forestmass.options.commands import TrainOptions
from forestmass.options.marks import option_group


@option_group
class StudyOptions(TrainOptions):
    """Run the Pu'er study's comparisons on your plots."""

    heading = "Model"
    command = "study"
    example = "sampled.csv --target biomass --out study"
    epochs: Annotated[int, "The epoch limit of the compared networks.", Interval(ge=1, le=10**9)] = 15_000
    workers: Annotated[int | None, "Processes. Default: all cores.", Interval(ge=1, le=1024)] = None
