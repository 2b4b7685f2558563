"""Pairs the layers of --layer-before with those of --layer-after. A pair is one predictor at two dates."""

import re
from dataclasses import replace
from pathlib import Path

from forestmass.errors import InputError
from forestmass.notices import assume
from forestmass.options.config import split_name
from forestmass_tiles.read.mosaic import Mosaic


def paired(before: list[str], after: list[str]) -> list[tuple[str | None, str, str]]:
    """The name, if one is given, and the two addresses of each pair. They pair by NAME=, or else in order.

    >>> paired(["a.tif", "h=b.tif"], ["h=c.tif", "d.tif"])
    [('h', 'b.tif', 'c.tif'), (None, 'a.tif', 'd.tif')]
    """
    if len(before) != len(after):
        raise InputError(
            f"--layer-before has {len(before)} layers, and --layer-after {len(after)}. Give each at both dates, "
            "or with --layer if it does not change."
        )
    earlier, later = list(map(split_name, before)), list(map(split_name, after))
    shared = {name for name, _ in earlier if name} & {name for name, _ in later}

    def named_first(layer: tuple[str | None, str]) -> tuple[bool, str]:
        return (False, layer[0]) if layer[0] in shared else (True, "")

    pairs = []
    for (name, first), (other, second) in zip(
        sorted(earlier, key=named_first), sorted(later, key=named_first), strict=True
    ):
        if name and other and name != other:
            raise InputError(
                f"--layer-after has no {name}, and --layer-before no {other}. Give a pair one name."
            )
        if name not in shared and len(before) - len(shared) > 1:
            called = name or other or shared_stem(first, second)
            assume("rasters.paired_layers", before=Path(first).name, after=Path(second).name, name=called)
        pairs.append((name or other, first, second))
    return pairs


def shared_stem(*addresses: str) -> str:
    """The words that the files' names share, which leaves out their years.

    >>> shared_stem("lidar/chm_2015.tif", "chm-2020.tif"), shared_stem("old.tif", "new.tif")
    ('chm', 'layer')
    """
    first, *others = (re.findall(r"[^\W\d_]+\d{0,3}(?!\d)|[^\W\d_]+", Path(each).stem) for each in addresses)
    return "_".join(word for word in first if all(word in words for words in others)) or "layer"


def with_same_bands(before: Mosaic, after: Mosaic) -> tuple[Mosaic, Mosaic]:
    """Bands pair by name. If the two dates share no name, they pair in order, and lose their names."""
    first, second = before.rasters[0], after.rasters[0]
    names, shared = first.names, set(first.names) & set(second.names) - {""}
    if len(shared) == len(names) == len(second.names):
        in_order = (
            raster.select([second.names.index(name) + 1 for name in names]) for raster in after.rasters
        )
        return before, Mosaic(tuple(in_order))
    if len(names) != len(second.names) or (shared and names != second.names):
        raise InputError(
            f"{second.path}: its bands are not those of {first.name}. Give the same bands at both dates, "
            "or choose one of each as PATH:BAND."
        )
    return Mosaic((replace(first, names=("",) * len(names)), *before.rasters[1:])), after
