"""Checks on a sample of a layer: undeclared fill values, and class codes given as if they were quantities.

The thresholds are empirical: they separate the good and the bad layers of tests/features/test_values.py.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestmass.errors import InputError
from forestmass.notices import warn
from forestmass.predictors.layers import ClassLayer, ExtraLayer
from forestmass.tables.headers import has_words, is_height
from forestmass_tiles.grid import Array
from forestmass_tiles.read.fill import USUAL_FILLS, as_typed, grown

MIN_SHARE, MIN_COUNT = 0.002, 9  # a value is common if it has over this share of the pixels, plus this many
MIN_SAMPLE = 20  # pixels, or distinct values: fewer say little of a distribution
MAX_FILLS = 4  # codes at one end of the range, as in 252 to 255
SMALL_FILL, LARGE_FILL = 99, 999  # a usual fill value nearer to 0 may well be a measurement
SPIKE = 5  # times the count of nearby values. Rounding to fives does as much, and chance far less
CONTRAST = 3  # the ratio at which one gap, count or rate is plainly larger than another
SHARP_EDGE = 0.7  # the step at a patch's edge, against the lower quartile of all differences from its value
SUSPECT_GAP = 0.15  # between a value and all others, as a share of their range
COLLAR_SHARE = 0.2  # of the forest on the grid's edge: a value that covers more is a border of fill
BLEND_PIXELS, BLENDED_SHARE = 5, 0.25  # how far resampling spreads fill; the share of a rim that shows it
FEW_CLASSES, SOME_CLASSES, MANY_CLASSES = 8, 20, 60  # the sizes of legends: forest types, land cover, CORINE
MIN_CLASS_PIXELS = 100  # a layer with fewer on the grid, such as climate, looks like classes whatever it is
PATCHY = 0.35  # in a map of classes, fewer neighbouring pixels than this share differ
UNORDERED = 0.25  # and of those that differ, more than this share skip a value
CODE_STEP = 4  # legends that skip numbers skip more than this, as in 10, 20, 30
LONG_CODE = 1e7  # administrative codes are this large, and measurements are not
_QUANTITY = r"\b(age|years?|canopy|treecover|volume|percent|pct)\b|林龄"


@dataclass(frozen=True)
class BandSample:
    """One band's stored values in some patches, as (patch, row, column), and at the plots."""

    values: Array
    valid: Array
    forest: Array
    border: Array  # the outermost pixels of the ground that is mapped
    at_plots: Array  # NaN where a plot has none
    observed: Array  # what each plot measured, such as its biomass

    @cached_property
    def histogram(self) -> tuple[Array, Array]:
        """The distinct values in rising order, and their counts."""
        values, counts = np.unique(self.values[self.valid], return_counts=True)
        return values.astype(float), counts

    def neighbours(self, among: Array | bool = True) -> tuple[Array, Array]:
        """The values of valid pixels that lie side by side."""
        valid = self.valid & among
        both = valid[..., 1:] & valid[..., :-1]
        return self.values[..., 1:][both], self.values[..., :-1][both]


def check_layer(layer: ExtraLayer, band: BandSample, source_pixels: float) -> None:
    """Refuse a band with fill or class codes. The grid spans `source_pixels` of the layer's own pixels."""
    path, values = layer.mosaic.rasters[0].path, band.histogram[0]
    if isinstance(layer, ClassLayer):
        if (values % 1).any():
            raise InputError(
                f"{path}: it holds values such as {values[values % 1 > 0][0]:g}, and classes are whole numbers. "
                "Give a quantity with --layer; make a map of classes again with nearest-neighbour resampling."
            )
        return
    if len(values) < 3:
        return
    if not layer.continuous and source_pixels >= MIN_CLASS_PIXELS and _holds_codes(layer, band):
        listed = ", ".join(f"{value:.0f}" for value in values[:12]) + ", …" * (len(values) > 12)
        raise InputError(
            f"{path}: its values ({listed}) look like codes of classes, which must not be interpolated or ranked. "
            f"Give it with --class-layer, or set --continuous {layer.name} if they are quantities."
        )
    fills = _outliers(*band.histogram)
    if not (fills or layer.all_real):
        fills = _usual_fills(layer, band) or _spikes(band)
    if fills:
        named, others = as_typed(fills), values[~np.isin(values, fills)]
        if not (layer.all_real and layer.may_be_real(fills)):
            raise InputError(
                f"{path}: {named} looks like fill that is not declared as nodata: the other values run from "
                f"{others[0]:g} to {others[-1]:g}. {layer.advice(fills)}"
            )
        file = layer.mosaic.rasters[0].name
        warn("rasters.named_real", file=file, values=named, flag=layer.nodata_flag("none"))
    if not layer.all_real and _is_blended(band):
        raise InputError(
            f"{path}: the values beside its nodata are far beyond all others, as when fill is blended in by "
            f"resampling. Resample the original with its nodata declared, or set {layer.nodata_flag('none')}."
        )


def _is_blended(band: BandSample) -> bool:
    """Whether many pixels beside nodata lie outside the range of the inner pixels, by more than that range."""
    near = rim = grown(~band.valid)
    for _ in range(BLEND_PIXELS - 1):
        near = grown(near)
    inner, edge = band.values[~near], band.values[rim & band.valid]
    if min(len(inner), len(edge)) < MIN_SAMPLE:
        return False
    low, high = float(inner.min()), float(inner.max())
    return bool(high > low and ((edge < 2 * low - high) | (edge > 2 * high - low)).mean() > BLENDED_SHARE)


def _outliers(values: Array, counts: Array) -> list[float]:
    """The few values at either end of a histogram that are further from the rest than the rest's own range."""
    found: list[float] = []
    for ends, repeats in ((values, counts), (values[::-1], counts[::-1])):
        for size in range(min(MAX_FILLS, len(values) - 2), 0, -1):
            group, rest = ends[:size], ends[size:]
            if 0 in group or (size > 1 and (group % 1).any()):  # 0 may be real; fractions are a blended rim
                continue
            gap, rest = abs(group[-1] - rest[0]), rest[(rest != 0) | (len(rest) < 3)]
            spread = np.ptp(rest[:-1] if len(rest) > MIN_SAMPLE else rest)  # the other end may be fill too
            is_usual = group[0] in USUAL_FILLS and abs(group[0]) >= SMALL_FILL
            is_common = len(rest) >= MIN_SAMPLE and repeats[:size].sum() > _common_count(counts)
            # The tail of a skewed quantity has smaller gaps too, but no spike beyond them.
            is_spike = is_usual and repeats[0] > SPIKE * repeats[size : size + SPIKE].max()
            if (is_usual or is_common) and gap > (spread / SPIKE if is_spike else spread):
                found += sorted(group.tolist())
                break
    return found


def _common_count(counts: Array) -> float:
    return float(MIN_SHARE * counts.sum() + MIN_COUNT)


def _spikes(band: BandSample) -> list[float]:
    """Whole numbers but 0 that are far commoner than those near them, and are codes, such as 254 for water."""
    values, counts = band.histogram
    common = np.flatnonzero((values % 1 == 0) & (values != 0) & (counts > _common_count(counts)))
    reach = MIN_SAMPLE // 2  # codes come in runs, such as 253 to 255, so take the median of many neighbours
    nearby = np.array([np.median(counts[max(at - reach, 0) : at + reach + 1]) for at in common])
    spikes = values[common[counts[common] > SPIKE * nearby]].tolist()
    rest = np.setdiff1d(values, [0, *spikes])
    if len(spikes) > FEW_CLASSES or len(rest) <= MIN_SAMPLE:  # rescaled integers have a comb of spikes
        return []
    return [value for value in spikes if _is_code(band, value, rest)]


def _is_code(band: BandSample, value: float, rest: Array) -> bool:
    """Whether a spike in the forest lies beyond a gap in the `rest` of the values, or in flat, sharp-edged patches."""
    if (band.valid & band.forest & (band.values == value)).sum() <= MIN_SHARE * band.forest.sum():
        return False
    is_end, nearest = not rest[0] < value < rest[-1], np.sort(np.abs(rest - value))[: MIN_SAMPLE + 1]
    # Integers are evenly spaced. Floats lie at random, so only a much wider gap is beyond chance.
    least_gap = (MIN_SAMPLE if (rest % 1).any() else CONTRAST) * np.diff(nearest).mean()
    if value < 0 < rest[0] or (is_end and nearest[0] > least_gap):
        return True
    left, right = band.neighbours(band.forest)
    steps, touches = np.abs(left.astype(float) - right), (left == value) | (right == value)
    edge, usual = steps[touches], steps[~touches]
    if not (edge.any() and usual.any()):
        return False
    is_flat = CONTRAST * np.mean(edge > 0) < np.mean(usual > 0)  # unlike one stand in a map of stands
    # A saturated cloud has a steep edge too, but its rim is among the brightest tenth of the pixels.
    least = np.quantile(np.abs(left[~touches] - value), 0.1) if is_end else 0
    return bool(is_flat and np.median(edge[edge > 0]) > max(2 * np.median(usual[usual > 0]), least))


def _usual_fills(layer: ExtraLayer, band: BandSample) -> list[float]:
    """Zero, and usual fill values at the ends of the range, if they cover the forest as fill does."""
    values, counts = band.histogram
    is_usual = np.isin(values, USUAL_FILLS) & np.isin(values, (0, values[0], values[-1]))
    suspects = values[is_usual & (counts > MIN_SHARE * counts.sum())].tolist()
    return [value for value in suspects if len(values) > FEW_CLASSES and _is_fill(layer, band, value)]


def _is_fill(layer: ExtraLayer, band: BandSample, value: float) -> bool:
    """Fill lies in solid patches with a sharp edge. So does a clear-cut: the plots and its place tell which it is."""
    forest, same = band.valid & band.forest, band.valid & (band.values == value)
    patch, distance = same & forest, np.abs(band.values.astype(np.float32) - value)
    others, rim = distance[forest & ~same], distance[grown(patch) & forest & ~same]
    share = float(patch.sum() / max(forest.sum(), 1))
    is_solid = CONTRAST * (patch & ~grown(band.valid & ~same)).sum() > patch.sum()
    if share < MIN_SHARE or not is_solid or len(others) < MIN_SAMPLE:
        return False
    nearest, quartile, most, farthest = np.quantile(others, [MIN_SHARE, 0.25, 0.98, 1 - MIN_SHARE])
    if not -SMALL_FILL < value < LARGE_FILL and quartile > CONTRAST * (most - quartile):
        return True  # far from most values, though a blended rim bridges the gap
    has_plot = np.isfinite(band.at_plots + band.observed)
    on_it = band.observed[has_plot & (band.at_plots == value)]
    off_it = band.observed[has_plot & (band.at_plots != value)]
    plots_on_both = len(on_it) > 0 and len(off_it) > 0
    is_clear_cut = value == 0 and plots_on_both and on_it.mean() < off_it.mean() / 2
    has_soft_edge = len(rim) > 0 and np.median(rim) < SHARP_EDGE * quartile  # as at a real floor or ceiling
    if is_clear_cut or has_soft_edge:
        return False
    is_far, has_gap = nearest > farthest - nearest, nearest > SUSPECT_GAP * (farthest - nearest)
    is_collar = (patch & band.border).sum() > COLLAR_SHARE * (forest & band.border).sum()
    has_too_few_plots = not len(on_it) and share * len(off_it) > CONTRAST  # none, where 3 are expected
    if is_far or is_collar or has_too_few_plots or (has_gap and plots_on_both):
        return True
    if has_gap:
        file, flag = layer.mosaic.rasters[0].name, layer.nodata_flag(f"{value:g}")
        warn("rasters.maybe_fill", file=file, value=value, share=share, flag=flag)
    return False


def _holds_codes(layer: ExtraLayer, band: BandSample) -> bool:
    """Whether the values are a few whole numbers in patches, whose neighbours are not the next up or down."""
    values, first = band.histogram[0], layer.mosaic.rasters[0]
    is_named = (
        has_words(layer.name, _QUANTITY) or is_height(layer.name)
    ) and "class" not in layer.name.lower()
    is_quantity = any(first.units) or first.scales[0] != 1 or is_named
    if is_quantity or (values % 1).any() or (len(values) > MANY_CLASSES and values[1] < LONG_CODE):
        return False
    left, right = band.neighbours()
    changes = left != right
    jumps = np.abs(np.searchsorted(values, left[changes]) - np.searchsorted(values, right[changes]))
    if not len(jumps):
        return False
    in_patches, unordered = changes.mean() < PATCHY, (jumps > 1).mean() > UNORDERED
    steps = np.diff(values)
    counts_up = np.median(steps) == 1
    is_run = counts_up and 1 < values[0] < 100 and steps.max() <= CONTRAST  # 17, 18, 20: metres or degrees
    if len(values) <= FEW_CLASSES:
        return bool(unordered or (in_patches and not is_run))
    if len(values) <= SOME_CLASSES:
        is_scale = is_run or steps.min() == steps.max() > 1  # ages by fives
        return bool(in_patches and not is_scale and (unordered or np.median(steps) > CODE_STEP))
    # Nested codes, such as 111, 112 and 211, count up in short runs that lie far apart.
    is_nested = counts_up and steps.max() > SOME_CLASSES and np.ptp(values) > CONTRAST * len(values)
    return bool(in_patches and unordered and (is_nested or values[1] >= LONG_CODE))
