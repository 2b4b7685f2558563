"""The surveys that are simulated, and the bars that each must meet."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import populations
from benchmarks.coverage import change, stocks
from benchmarks.coverage.designs import Survey

SIZES = (45, 150)
HOLDS, NINETY, UNBIASED = (92, 98), (90, 100), (-1, 1)
CHOICES = ("poorest_fifth_skipped", "good_stands_favoured", "spanning_the_range")
SHARES = {  # the results that are printed in per cent
    *("total", "pixels", "strata", "types", "small zones", "large zones", "forest area", "mask alone"),
    *("as purposive", "no allowance", "plots unlike region", "change reported"),
}


@dataclass(frozen=True)
class Case:
    """`draw` surveys the `forest` once with `count` plots. `bars` are the least and the most of its results."""

    name: str
    forest: Callable
    draw: Callable
    count: int
    bars: dict
    most_draws: int | None = None

    def measure(self, recipe, seeds):
        """The mean of each result. One that is a pair gives the ratio of its two means."""
        forest = self.forest()
        logging.disable(logging.WARNING)
        try:
            with threadpool_limits(1):
                draws = [
                    self.draw(forest, self.count, np.random.default_rng([self.count, seed]), recipe, seed)
                    for seed in map(int, seeds[: self.most_draws])
                ]
        finally:
            logging.disable(logging.NOTSET)
        means = {key: np.mean([d[key] for d in draws if key in d], axis=0) for key in max(draws, key=len)}
        return {
            key: mean[0] / mean[1] if mean.ndim else mean * (100 if key in SHARES else 1)
            for key, mean in means.items()
        }

    def misses(self, found):
        return [
            f"{self.name}: {key} {found[key]:.3g} is not from {low} to {high}"
            for key, (low, high) in self.bars.items()
            if not low <= round(found[key], 9) <= high
        ]


@cache
def _survey(load, *arguments):
    return Survey(load(*arguments))


@cache
def _with_zeros(load, data):
    return Survey(populations.with_zeros(load(data)))


def _of_kind(function, kind, survey, *rest):
    return function(survey, kind, *rest)


def kind_of(function, kind):
    """A case's function with its second argument given."""
    return partial(_of_kind, function, kind)


def _forests(data):
    loaders = (populations.tally_lake, populations.foster) if data else ()
    return {load.__name__: partial(_survey, load, data) for load in (*loaders, populations.synthetic)}


def cases(data):
    """Without `data`, the folder of public data, only the synthetic ones."""
    yield from _changes(data)
    for count in SIZES:
        for name, forest, draw, bars in _stocks(data):
            yield Case(f"{name}, {count} plots", forest, draw, count, bars)
    for name, count in {"foster": 45, "tally_lake": 55}.items() if data else ():
        bars = {"total": HOLDS, "variance / 100 plots'": (0, 1)}
        yield Case(f"{name}, balanced, {count} plots", _forests(data)[name], stocks.planned, count, bars)


def _stocks(data):
    if data:
        masked = partial(_survey, populations.foster_masked, data)
        yield "foster, own mask", masked, stocks.imperfect_mask, {"total": HOLDS, "bias %": UNBIASED}
    for name, forest in _forests(data).items():
        has_cells, either = name != "tally_lake", {"total": NINETY, "as purposive": NINETY}
        for design in ("random", "stratified", "clustered", "clouded", *["systematic"] * has_cells):
            bars = {"total": HOLDS, "pixels": HOLDS, "width / Student's": (0, 1.05)}
            if design == "systematic":  # a grid is more precise than its variance says
                bars["total"] = (92, 100)
            if design == "random":
                bars |= {"types": HOLDS, "small zones": (92, 100)}
                bars |= {} if has_cells else {"variance / plots'": (0, 0.6)}
            yield f"{name}, {design}", forest, kind_of(stocks.by_chance, design), bars
        if has_cells:
            yield (
                f"{name}, undeclared clusters",
                forest,
                kind_of(stocks.awkward, "undeclared_clusters"),
                either,
            )
            bars = {"total": HOLDS, "map's bias %": (-31, -29)}
            yield f"{name}, assess a poor map", forest, kind_of(stocks.ready_made, "scaled"), bars
            bars = {"total": HOLDS, "variance / plots'": (0.9, 1.1), "stated / plots'": (0.9, 1.1)}
            yield f"{name}, assess noise", forest, kind_of(stocks.ready_made, "noise"), bars
        if name != "synthetic":
            for choice in CHOICES:
                yield (
                    f"{name}, {choice.replace('_', ' ')}",
                    forest,
                    kind_of(stocks.chosen, choice),
                    {"total": NINETY},
                )
            yield f"{name}, plots from elsewhere", forest, stocks.from_elsewhere, {"total": NINETY}
            zeros = partial(_with_zeros, getattr(populations, name), data)
            yield f"{name}, a third at zero", zeros, kind_of(stocks.awkward, "random"), either


def _changes(data):
    holds = {"total": (91, 98), "bias %": UNBIASED}
    bars, felled = holds | {"width / two runs'": (0, 0.6)}, populations.synthetic_dates
    for share in (0.02, 0.1, 0.25):
        yield Case(
            f"change, synthetic, {share:.0%} felled", partial(felled, share), change.remeasured, 60, bars
        )
    yield Case(
        "change, synthetic, none", partial(felled, 0, 0), change.remeasured, 60, {"change reported": (0, 8)}
    )
    for name, once in {"half measured once": 0.5, "independent samples": 1}.items():
        draw = partial(change.remeasured, once=once)
        yield Case(f"change, synthetic, {name}", partial(felled, 0.1), draw, 90, holds)
    if data:
        yield Case(
            "change, foster, 10% felled", partial(populations.foster_dates, data), change.remeasured, 60, bars
        )
        yield Case(
            "change, scbi", partial(populations.scbi_dates, data), change.remeasured, 60, {"total": (92, 100)}
        )
        bars = {"change": (3.6, 4.0), "standard error": (1.3, 1.45)}
        yield Case(
            "change, fia", partial(populations.fia_dates, data), change.all_pairs, 219, bars, most_draws=10
        )


def bootstrap_cases(data):
    """The model-based variance against refits to resampled plots."""
    bars = dict.fromkeys(("model-based / bootstrap", "gᵀΣg / bootstrap"), (0.75, 1.25))
    for name, forest in _forests(data).items():
        for count in SIZES:
            yield Case(f"{name}, {count} plots", forest, stocks.against_bootstrap, count, bars, most_draws=30)
