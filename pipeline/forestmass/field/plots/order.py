"""An order of rows that comes from their content, so that sorting a table or renaming plots changes no result."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def content_order(columns: Sequence[ArrayLike], clusters: Sequence[str] | None = None) -> list[int]:
    """The rows sorted by the first column, then the next, with blanks last.

    Ties are broken by the other rows of their clusters.

    >>> content_order([[2, 1, 2, np.nan], [9, 9, 3, 0]])
    [1, 2, 0, 3]
    """
    content = np.nan_to_num(np.column_stack(columns).astype(float), nan=np.inf)
    rank = np.unique(content, axis=0, return_inverse=True)[1].tolist()
    if clusters is None:
        return sorted(range(len(rank)), key=rank.__getitem__)
    members: dict[str, list[int]] = defaultdict(list)
    for row in sorted(range(len(rank)), key=rank.__getitem__):
        members[clusters[row]].append(rank[row])
    place = {name: place for place, name in enumerate(sorted(members, key=members.__getitem__))}
    return sorted(range(len(rank)), key=lambda row: (rank[row], place[clusters[row]]))
