"""The options of the model."""

from dataclasses import dataclass
from typing import Annotated

from forestmass.options.common import RecipeName, Seed


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """What the network learns from, and how."""

    features: Annotated[str | None, "The predictors to use, such as nir,swir1,elevation. Default: all."] = (
        None
    )
    recipe: Annotated[RecipeName, "The regularised ensemble, or the Pu'er study as written."] = "robust"
    seed: Seed = 0
