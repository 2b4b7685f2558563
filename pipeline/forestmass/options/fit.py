"""The options of the model."""

from typing import Annotated

from forestmass.options.common import RecipeName, Seed
from forestmass.options.marks import option_group


@option_group
class FitOptions:
    """What the network learns from, and how."""

    heading = "Model"

    features: Annotated[str | None, "The predictors to use, such as nir,swir1,elevation. Default: all."] = (
        None
    )
    recipe: Annotated[RecipeName, "The regularised ensemble, or the Pu'er study as written."] = "robust"
    seed: Seed = 0
