"""The imagery's part of the column `sampled_from`."""

import json
from collections.abc import Sequence

from forestmass.imagery.scene import Scene
from forestmass.imagery.selection import describe
from forestmass.model.provenance import HEADER, _Imagery


def imagery_column(scenes: Sequence[Scene], rows: int) -> dict[str, list[str]]:
    """Every row holds the record."""
    return {HEADER: [json.dumps(_Imagery(**describe(scenes)).model_dump())] * rows} if scenes else {}
