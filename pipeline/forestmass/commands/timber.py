"""The `timber` commands."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from forestmass.errors import InputError
from forestmass.network.layers import Array
from forestmass.options.entry import command
from forestmass.options.outputs import output_file, output_folder
from forestmass.stored import read_model, write_json, write_model
from forestmass.tables import read_table, write_table
from forestmass.tables.results import as_columns, named_or_as_fitted, with_results
from forestmass.timber.classes import class_stands
from forestmass.timber.comparisons import compare
from forestmass.timber.model import REMAINDER, OutturnModel, accuracy, fit_outturn
from forestmass.timber.options import StandOptions, TimberFitOptions, TimberPredictOptions, TimberTableOptions
from forestmass.timber.outturn import read_shares
from forestmass.timber.stands import VARIABLES, Stands, read_stands

log = logging.getLogger(__name__)

KIND = "timber"
LEAST_STANDS = 10


@command(TimberFitOptions)
def fit_timber(given: TimberFitOptions) -> list[dict[str, Any]]:
    """Fit outturn rates, write the model into the folder `out`, and return each assortment's held-out accuracy."""
    from forestmass.timber.figures import draw_accuracy

    stands, seed = given.stands, given.seed
    felled = _read(stands, given, {})
    headers = _assortment_headers(felled, given.assortments or "")
    names, used = tuple(headers), felled.complete
    inputs, shares = felled.inputs[used], read_shares(felled, list(headers.values()), given.outturn)[used]
    if len(inputs) < LEAST_STANDS:
        raise InputError(f"{stands}: only {len(inputs)} complete stands. Give at least {LEAST_STANDS}.")
    with output_folder(given, ["model.json"]) as folder:
        network, held_out = fit_outturn(inputs, shares, seed)
        scores = accuracy(names, shares, held_out)
        model = OutturnModel(names, network, inputs, felled.headers, given.volume_unit)
        write_model(folder / "model.json", KIND, model.to_dict())
        write_json(folder / "summary.json", {"stands": len(inputs), "accuracy": scores})
        write_table(folder / "accuracy.csv", as_columns(scores))
        write_table(folder / "held_out.csv", _held_out_columns(felled, names, shares, held_out["network"]))
        draw_accuracy(folder / "accuracy.png", scores, shares, held_out["network"])
        if not given.skip_comparisons:
            _write_comparisons(folder, compare(inputs, shares, seed))
    _tell_accuracy(scores)
    return scores


@command(TimberPredictOptions)
def predict_timber(given: TimberPredictOptions) -> None:
    """Write the stands with each assortment's rate and volume."""
    fitted = read_model(given.model, KIND, OutturnModel.from_dict)
    stands, out = given.stands, given.out
    new = _read(stands, given, fitted.headers)
    if fitted.volume_unit and not new.table.given_unit(new.headers["volume"], given.volume_unit):
        raise InputError(
            f"{stands}: the model was fitted with --volume-unit {fitted.volume_unit}. Set it here too."
        )
    outside = fitted.outside(new.inputs)
    flags: dict[str, Any] = {
        "outside_range": [
            int(row.any()) if whole else None for row, whole in zip(outside, new.complete, strict=True)
        ],
        "outside_in": [" ".join(np.array(list(VARIABLES))[row]) for row in outside],
    }
    with output_file(given) as path:
        write_table(path, with_results(new.table, _outturn_columns(fitted, new.inputs, new.volume) | flags))
    log.info("%s: the outturn of %d stands", out, new.complete.sum())
    if outside.any():
        log.warning(
            "%d stands lie outside the fitted range, where the accuracy is unknown: see outside_range",
            outside.any(axis=1).sum(),
        )


@command(TimberTableOptions)
def timber_table(given: TimberTableOptions) -> None:
    """Write rates and m³/ha by DBH and height class.

    `out` is a file, or a folder for table.csv and table.xlsx.
    """
    out = given.out
    fitted = read_model(given.model, KIND, OutturnModel.from_dict)
    classes = class_stands(fitted, (given.dbh_step, given.height_step), given.density, given.volume)
    inputs = dict(zip(VARIABLES, classes.T, strict=True))
    columns = inputs | _outturn_columns(fitted, classes, inputs["volume"])
    is_folder = Path(out).is_dir() or not Path(out).suffix
    for target in [Path(out, "table.csv"), Path(out, "table.xlsx")] if is_folder else [Path(out)]:
        with output_file(given, target) as path:
            write_table(path, columns)
        log.info("%s: the outturn of %d classes", target, len(classes))


def _read(path: str | Path, given: StandOptions, fitted_from: Mapping[str, str]) -> Stands:
    table = read_table(path, sheet=given.sheet)
    chosen = named_or_as_fitted(table, asdict(given), fitted_from)
    if "area" in fitted_from and not (chosen["area"] or given.volume_unit):
        raise InputError(
            f"{path}: the model was fitted from stand totals, and there is no column '{fitted_from['area']}'. "
            "Set --area, or --volume-unit m3/ha if these volumes are per hectare."
        )
    return read_stands(table, chosen, given.volume_unit)


def _assortment_headers(stands: Stands, assortments: str | Sequence[str]) -> dict[str, str]:
    table = stands.table
    listed = re.split("[,，]", assortments) if isinstance(assortments, str) else assortments
    names = [name.strip() for name in listed if name.strip()]
    headers = {name: table.column(name) for name in names}
    if not names or len(set(headers.values()) - set(stands.headers.values())) < len(names):
        raise InputError(
            f"{table.path}: in --assortments, name each column once, and none of the four inputs."
        )
    if REMAINDER in names:
        raise InputError(f"Leave '{REMAINDER}' out of --assortments: it is what the others leave.")
    return headers


def _held_out_columns(stands: Stands, names: Sequence[str], shares: Array, held_out: Array) -> dict[str, Any]:
    both = np.full((2, len(stands.table), len(names) + 1), np.nan)
    both[:, stands.complete] = shares.round(4), held_out.round(4)
    results = {
        f"{name}_{kind}": rates[:, k]
        for k, name in enumerate(names)
        for kind, rates in zip(("measured_rate", "held_out_rate"), both, strict=True)
    }
    return with_results(stands.table, results)


def _outturn_columns(model: OutturnModel, inputs: Array, volume: Array) -> dict[str, Array]:
    rates = model.rates(inputs)
    volumes = {f"{name}_volume": (rate * volume).round(6) for name, rate in rates.items()}
    return {f"{name}_rate": rate for name, rate in rates.items()} | volumes


def _write_comparisons(folder: Path, tables: dict[str, dict[str, list[Any]]]) -> None:
    from forestmass.timber.figures import draw_comparisons

    for setting, table in tables.items():
        write_table(folder / f"compare_{setting}.csv", table)
    draw_comparisons(folder / "comparisons.png", tables)


def _tell_accuracy(scores: list[dict[str, Any]]) -> None:
    for row in scores:
        log.info(
            "%(assortment)s: held-out RMSE %(rmse).3f, R² %(r2).2f on %(n)d stands "
            "(linear %(linear_rmse).3f, the mean %(mean_rmse).3f)",
            row,
        )
        if row["rmse"] >= row["mean_rmse"]:
            log.warning("%s: the model is no better than the mean rate", row["assortment"])
