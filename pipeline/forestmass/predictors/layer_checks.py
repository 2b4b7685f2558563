"""What a sample of a layer shows: fill that it does not declare, and class codes that pass for quantities."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestmass.errors import InputError
from forestmass.notices import warn
from forestmass.predictors.layers import ClassLayer, ExtraLayer
from forestmass_tiles.grid import Array
from forestmass_tiles.read.fill import USUAL_FILLS, as_typed, grown

MIN_SHARE = 0.002  # of the ground: a smaller patch of one possible value is no sign of fill
SPIKE = 5  # times the count of the values beside it: rounding to fives does as much, and chance far less
FEW_CLASSES, SOME_CLASSES, MANY_CLASSES = 8, 20, 60
_QUANTITY = re.compile(
    r"(?i)(?<![a-z])(age|years?|height|canopy|treecover|chm|volume|percent|pct)(?![a-z]|.?class)|林龄|树高"
)


@dataclass(frozen=True)
class BandSample:
    """Patches of one band's stored values, as (patch, row, column), and those at the plots."""

    values: Array
    valid: Array
    forest: Array
    border: Array  # the outermost pixels of the ground that is mapped
    at_plots: Array  # NaN where a plot has none
    observed: Array

    @cached_property
    def tally(self) -> tuple[Array, Array]:
        """The distinct values in rising order, and their counts."""
        values, counts = np.unique(self.values[self.valid], return_counts=True)
        return values.astype(float), counts

    def neighbours(self, among: Array | bool = True) -> tuple[Array, Array]:
        """The values of valid pixels that lie side by side."""
        valid = self.valid & among
        both = valid[..., 1:] & valid[..., :-1]
        return self.values[..., 1:][both], self.values[..., :-1][both]


def check_layer(layer: ExtraLayer, band: BandSample, source_pixels: float) -> None:
    """Judge one band. `source_pixels` is how many of the layer's own pixels the grid spans."""
    path, values = layer.mosaic.rasters[0].path, band.tally[0]
    if isinstance(layer, ClassLayer):
        if (values % 1).any():
            raise InputError(
                f"{path}: it holds values such as {values[values % 1 > 0][0]:g}, and classes are whole numbers. "
                "Give a quantity with --layer; make a map of classes again with nearest-neighbour resampling."
            )
        return
    if len(values) < 3:
        return
    if not layer.continuous and source_pixels >= 100 and _holds_codes(layer, band):
        listed = ", ".join(f"{value:.0f}" for value in values[:12]) + ", …" * (len(values) > 12)
        raise InputError(
            f"{path}: its values ({listed}) look like codes of classes, which must not be interpolated or ranked. "
            f"Give it with --class-layer, or set --continuous {layer.name} if they are quantities."
        )
    if fills := _apart(*band.tally) or (
        [] if layer.all_real else _patches_of_fill(layer, band) or _spikes(band)
    ):
        named, others = as_typed(fills), values[~np.isin(values, fills)]
        if not (layer.all_real and layer.may_be_real(fills)):
            raise InputError(
                f"{path}: {named} looks like fill that is not declared as nodata: the other values run from "
                f"{others[0]:g} to {others[-1]:g}. {layer.advice(fills)}"
            )
        warn(
            "rasters.named_real",
            file=layer.mosaic.rasters[0].name,
            values=named,
            flag=layer.nodata_flag("none"),
        )
    if not layer.all_real and _is_blended(band):
        raise InputError(
            f"{path}: the values along its voids are far beyond all others, as when fill is blended in by "
            f"resampling. Resample the original with its nodata declared, or set {layer.nodata_flag('none')}."
        )


def _is_blended(band: BandSample) -> bool:
    """Whether much of the rim of the voids lies far beyond all values further in."""
    near = rim = grown(~band.valid)
    for _ in range(4):
        near = grown(near)
    inner, edge = band.values[~near], band.values[rim & band.valid]
    if min(len(inner), len(edge)) < 20:
        return False
    low, high = float(inner.min()), float(inner.max())
    return bool(high > low and ((edge < 2 * low - high) | (edge > 2 * high - low)).mean() > 0.25)


def _apart(values: Array, counts: Array) -> list[float]:
    """The few repeated values at either end that stand far from all others. Zero is judged by its patches."""
    found: list[float] = []
    for ends, repeats in ((values, counts), (values[::-1], counts[::-1])):
        for size in range(min(4, len(values) - 2), 0, -1):
            group, rest = ends[:size], ends[size:]
            rest = rest[(rest != 0) | (len(rest) < 3)]
            gap, spread = abs(group[-1] - ends[size]), np.ptp(rest[: len(rest) - 1 * (len(rest) > 20)])
            if 0 in group or (size > 1 and (group % 1).any()):
                continue
            if group[0] in USUAL_FILLS and abs(group[0]) > 9:
                # The tail of a skewed quantity has gaps too, but no value that comes back so often.
                is_fill = gap > spread or (
                    gap > spread / 5 and repeats[0] > 5 * repeats[size : size + 5].max()
                )
            else:
                is_fill = (
                    len(rest) >= 20 and gap > spread and repeats[:size].sum() > MIN_SHARE * counts.sum() + 9
                )
            if is_fill:
                found += sorted(group.tolist())
                break
    return found


def _spikes(band: BandSample) -> list[float]:
    """Whole numbers but 0 that are far commoner than those beside them, and are codes, such as 254 for water."""
    values, counts = band.tally
    common = np.flatnonzero((values % 1 == 0) & (values != 0) & (counts > MIN_SHARE * counts.sum() + 9))
    # Codes come in runs, such as 253 to 255, so the median of the neighbours counts.
    spikes = [at for at in common if counts[at] > SPIKE * np.median(counts[max(at - 10, 0) : at + 11])]
    rest = np.setdiff1d(values, [0, *values[spikes]])
    if len(spikes) > FEW_CLASSES or len(rest) <= SOME_CLASSES:  # rescaled counts have a comb of spikes
        return []
    return [float(values[at]) for at in spikes if _is_code(band, values[at], rest)]


def _is_code(band: BandSample, value: float, rest: Array) -> bool:
    """The other values run up to a real ceiling. A code stands beyond a gap, or in flat patches with a sharp edge."""
    if np.count_nonzero(band.valid & band.forest & (band.values == value)) <= MIN_SHARE * band.forest.sum():
        return False
    if is_end := not rest[0] < value < rest[-1]:
        gaps = np.sort(np.abs(rest - value))[:21]
        # Whole numbers have even steps. Others lie at random, and a step of 20 times their mean is beyond chance.
        if value < 0 < rest[0] or gaps[0] > (20 if (rest % 1).any() else 3) * (gaps[-1] - gaps[0]) / 20:
            return True
    left, right = band.neighbours(band.forest)
    steps, own = np.abs(left.astype(float) - right), (left == value) | (right == value)
    edge, usual = steps[own], steps[~own]
    if not (edge.any() and usual.any()):
        return False
    is_flat = 3 * np.mean(edge > 0) < np.mean(usual > 0)  # unlike one stand in a map of stands
    # A saturated cloud has a steep edge too, but its rim is brighter than most of the ground.
    least = np.quantile(np.abs(left[~own] - value), 0.1) if is_end else 0
    return bool(is_flat and np.median(edge[edge > 0]) > max(2 * np.median(usual[usual > 0]), least))


def _patches_of_fill(layer: ExtraLayer, band: BandSample) -> list[float]:
    """Usual fill values that could be real too, such as 0, and that lie in the forest as fill does."""
    values, counts = band.tally
    possible = values[np.isin(values, USUAL_FILLS) & (counts > MIN_SHARE * counts.sum())].tolist()
    candidates = [value for value in possible if value in (0, values[0], values[-1])]
    return [value for value in candidates if len(values) > FEW_CLASSES and _is_fill(layer, band, value)]


def _is_fill(layer: ExtraLayer, band: BandSample, value: float) -> bool:
    """Real zeros and ceilings are reached by way of the values near them; fill begins at a cut edge.

    A clear-cut has such an edge too. Plots on it, or the lack of any, settle which it is.
    """
    forest, same = band.valid & band.forest, band.valid & (band.values == value)
    patch, distance = same & forest, np.abs(band.values.astype(np.float32) - value)
    others, rim = distance[forest & ~same], distance[grown(patch) & forest & ~same]
    share = patch.sum() / max(forest.sum(), 1)
    is_solid = (patch & ~grown(band.valid & ~same)).sum() > patch.sum() / 3
    if share < MIN_SHARE or not is_solid or len(others) < 20:
        return False
    if not -99 < value < 999 and np.quantile(others, 0.25) > 3 * np.ptp(np.quantile(others, [0.25, 0.98])):
        return True  # far from nearly all, though a blended rim bridges the gap
    nearest, usual, farthest = np.quantile(others, [0.002, 0.25, 0.998])
    if len(rim) and np.median(rim) < 0.7 * usual:
        return False
    plots = np.isfinite(band.at_plots + band.observed)
    on_it, off_it = (
        band.observed[plots & (band.at_plots == value)],
        band.observed[plots & (band.at_plots != value)],
    )
    if value == 0 and len(on_it) and len(off_it) and on_it.mean() < off_it.mean() / 2:
        return False
    gap = nearest / max(farthest - nearest, 1e-30)
    is_collar = (patch & band.border).sum() > 0.2 * max((forest & band.border).sum(), 1)
    is_shunned = not len(on_it) and share * len(off_it) > 3
    is_belied = len(on_it) > 0 and len(off_it) > 0 and gap > 0.15
    if gap > 1 or is_collar or is_shunned or is_belied:
        return True
    if gap > 0.15:
        warn(
            "rasters.maybe_fill",
            file=layer.mosaic.rasters[0].name,
            value=value,
            share=float(share),
            flag=layer.nodata_flag(f"{value:g}"),
        )
    return False


def _holds_codes(layer: ExtraLayer, band: BandSample) -> bool:
    """Whether the values are a few whole numbers in patches, whose neighbours are not the next up or down."""
    values, first = band.tally[0], layer.mosaic.rasters[0]
    is_quantity = any(first.units) or first.scales[0] != 1 or _QUANTITY.search(layer.name)
    if is_quantity or (values % 1).any() or (len(values) > MANY_CLASSES and values[1] < 1e7):
        return False
    left, right = band.neighbours()
    changes = left != right
    jumps = np.abs(np.searchsorted(values, left[changes]) - np.searchsorted(values, right[changes]))
    if not len(jumps):
        return False
    in_patches, unordered = changes.mean() < 0.35, (jumps > 1).mean() > 0.25
    steps = np.diff(values)
    is_run = 1 < values[0] < 100 and np.median(steps) == 1 and steps.max() <= 3  # 17, 18, 20 m or degrees
    if len(values) <= FEW_CLASSES:
        return bool(unordered or (in_patches and not is_run))
    if len(values) <= SOME_CLASSES:
        is_scale = is_run or steps.min() == steps.max() > 1  # ages by fives
        return bool(in_patches and not is_scale and (unordered or np.median(steps) > 4))
    in_families = (
        np.median(steps) == 1 and steps.max() > 20 and np.ptp(values) > 3 * len(values)
    )  # 111, 112, 211
    return bool(in_patches and unordered and (in_families or values[1] >= 1e7))
