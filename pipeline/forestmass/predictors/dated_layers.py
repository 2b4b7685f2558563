"""Pairs the layers of --layer-before with those of --layer-after. A pair is one predictor at two dates."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from forestmass.errors import InputError
from forestmass.notices import assume
from forestmass.options.config import split_name
from forestmass_tiles.read.mosaic import Mosaic


class LayerPair(NamedTuple):
    """The addresses of a layer at two dates. Without a `name`, and with unnamed bands, it is called by its `stem`."""

    stem: str
    name: str | None
    before: str
    after: str


def paired(before: list[str], after: list[str]) -> list[LayerPair]:
    """The layers pair by NAME=, or else in order. The pairs are sorted, as the flags' order must change no result.

    >>> [tuple(pair) for pair in paired(["a.tif", "h=b.tif"], ["h=c.tif", "d.tif"])]
    [('h', 'h', 'b.tif', 'c.tif'), ('layer2', None, 'a.tif', 'd.tif')]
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

    earlier.sort(key=named_first)
    later.sort(key=named_first)
    pairs = []
    for number, ((name, first), (other, second)) in enumerate(zip(earlier, later, strict=True), 1):
        if name and other and name != other:
            raise InputError(
                f"--layer-after has no {name}, and --layer-before no {other}. Give a pair one name."
            )
        stem = name or other or _shared_words(first, second) or f"layer{number if before[1:] else ''}"
        if name not in shared and len(before) - len(shared) > 1:
            assume("rasters.paired_layers", before=Path(first).name, after=Path(second).name, name=stem)
        pairs.append(LayerPair(stem, name or other, first, second))
    return sorted(pairs, key=lambda pair: pair.stem)


def _shared_words(*addresses: str) -> str:
    """What two files' names have in common, apart from years.

    >>> _shared_words("lidar/chm_2015.tif", "chm-2020.tif"), _shared_words("p95_2015.tif", "p95_2020.tif")
    ('chm', 'p95')
    """
    first, second = (re.findall(r"[^\W\d_]+(?:\d{1,3}(?!\d))?", Path(each).stem) for each in addresses)
    return "_".join(word for word in first if word in second)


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
