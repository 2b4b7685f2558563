"""Texture: the mean and standard deviation of a predictor over the clear pixels around each pixel."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from forestmass_tiles.compiled import F32, kernel
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.runs import Selection
from forestmass_tiles.read.fill import grown

SIZES = (3, 7)  # pixels across a neighbourhood
MARGIN = max(SIZES) // 2


def texture_names(bases: Iterable[str]) -> dict[str, str]:
    """The name of each texture of some predictors, mapped to the name of its predictor.

    >>> list(texture_names(["nir"]))
    ['nir_mean3', 'nir_sd3', 'nir_mean7', 'nir_sd7']
    """
    return {f"{base}_{kind}{size}": base for base in bases for size in SIZES for kind in ("mean", "sd")}


def widened(mask: Array) -> Array:
    """A mask padded and dilated by MARGIN: the pixels that the texture of its own pixels depends on."""
    wider = np.pad(mask, MARGIN)
    for _ in range(MARGIN):
        wider = grown(wider)
    return wider


def fill_texture(
    rows: Mapping[str, Array], bases: Iterable[str], bordered: Callable[[str], Array], pixels: Selection
) -> None:
    """Write those `rows` that are textures. `bordered` gives a predictor with its MARGIN, NaN where it is not clear."""
    for base in bases:
        if not any(name in rows for name in texture_names([base])):
            continue
        plane = np.ascontiguousarray(bordered(base), F32)
        for size in SIZES:
            found = np.empty((2, *pixels.mask.shape), F32)
            _neighbourhoods(plane, size, np.empty((6, plane.shape[1])), found[0], found[1])
            for kind, values in zip(("mean", "sd"), found, strict=True):
                if (row := rows.get(f"{base}_{kind}{size}")) is not None:
                    pixels.take(values, row)


@kernel
def _neighbourhoods(bordered: Array, size: int, sums: Array, means: Array, deviations: Array) -> None:
    """Counts, sums and sums of squares in float64: first down the columns, then along the row."""
    first = MARGIN - size // 2
    for row in range(len(means)):
        for part in range(6):
            line = sums[part]
            for col in range(len(line)):
                line[col] = 0
        count, total, squares = sums[0], sums[1], sums[2]
        for down in range(size):
            values = bordered[row + first + down]
            for col in range(len(values)):
                known = abs(values[col]) < np.inf
                value = np.float64(values[col]) if known else 0.0
                count[col] += 1.0 if known else 0.0
                total[col] += value
                squares[col] += value * value
        mean, deviation = means[row], deviations[row]
        for part in range(3):
            for right in range(size):
                columns, line = sums[part, first + right :], sums[3 + part]
                for col in range(len(mean)):
                    line[col] += columns[col]
        count, total, squares = sums[3], sums[4], sums[5]
        for col in range(len(mean)):
            average = total[col] / count[col]
            mean[col] = average
            deviation[col] = np.sqrt(max(squares[col] / count[col] - average * average, 0.0))
