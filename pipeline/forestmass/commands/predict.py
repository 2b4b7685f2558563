"""`forestmass predict`: a stored model over rasters or over a table."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from forestmass.commands.stages import make_map, workspace
from forestmass.errors import InputError, Problems
from forestmass.imagery.selection import compare, describe
from forestmass.mapping.grid import pixel_m
from forestmass.mapping.preflight import check_mask_choice, check_site
from forestmass.mapping.site import Site, open_site
from forestmass.model.stored import Model, Regressor, load_model
from forestmass.model.table_features import feature_columns
from forestmass.options.config import load_settings
from forestmass.options.groups import Settings, split
from forestmass.tables import read_table, write_table
from forestmass.tables.results import with_results
from forestmass_tiles.publish import staged_file

log = logging.getLogger(__name__)


def predict(
    model: str | Path | Regressor,
    *,
    table: str | Path | None = None,
    config: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Map a model and return the summary; or, given `table`, add a column `predicted` and return the columns.

    `model` is a model.json, or any fitted scikit-learn regressor. A regressor that does not know its
    features' names needs them as `features`; it gives a map and its sum, with no interval.
    """
    loaded, settings, path = open_model(model, config, options)
    assert settings.out
    if table is not None:
        if "imagery" in options:
            raise InputError("Give --table or --imagery, not both.")
        return _predict_table(loaded, Path(table), settings, path)
    with workspace(settings.out, settings, also_reads=path) as work:
        problems = Problems()
        check_mask_choice(settings, problems)
        if site := open_site(settings, work.scratch, problems):
            if site.is_whole:
                with problems.gather():
                    check_fit(site, loaded)
            check_site(site, problems)
        problems.raise_any()
        assert site
        return make_map(work, site, loaded)


def open_model(
    model: str | Path | Regressor, config: str | Path | None, options: dict[str, Any]
) -> tuple[Model, Settings, Path | None]:
    """The model, settings that repeat its topographic correction, and its file if it has one."""
    settings = load_settings(config, options, "out")
    loaded = load_model(model, split(settings.features), settings.unit)
    if loaded.imagery:
        corrected = loaded.imagery["topographic_correction"]
        if settings.topographic_correction and not corrected:
            raise InputError(
                "The model learnt from uncorrected imagery. Leave out --topographic-correction, or train again with it."
            )
        settings = replace(settings, topographic_correction=corrected)
    path = Path(model) if isinstance(model, str | Path) else None
    return loaded, replace(settings, strata=None), path / "model.json" if path and path.is_dir() else path


def check_fit(site: Site, model: Model) -> None:
    """Refuse inputs that the model cannot be used on, and warn of those that it did not learn from."""
    site.predictors.require(model.features, "The model")
    if model.imagery and site.predictors.scenes:
        if model.imagery["topographic_correction"] and not site.predictors.dem:
            raise InputError("The model learnt from topographically corrected imagery, and that needs --dem.")
        compare(model.imagery, describe(site.predictors.scenes))
    elif site.predictors.scenes:
        log.warning(
            "The model does not record its imagery. Use the same kind of reflectance, and the same "
            "--topographic-correction, as for its training table"
        )
    if model.pixel_m and not 0.75 < pixel_m(site.grid) / model.pixel_m < 1.33:
        log.warning(
            "The model learnt from pixels of %.0f m, and these are %.0f m: slopes differ with the pixel size",
            *(model.pixel_m, pixel_m(site.grid)),
        )


def _predict_table(model: Model, path: Path, settings: Settings, model_path: Path | None) -> dict[str, Any]:
    assert settings.out
    table = read_table(path, sheet=settings.sheet)
    x = np.column_stack(list(feature_columns(table, model.features).values()))
    complete, predicted = np.isfinite(x).all(axis=1), np.full(len(x), np.nan)
    if complete.any():
        predicted[complete] = model.network.predict(x[complete])[:, 0]
    if not complete.all():
        log.warning("%s: %d rows have a blank feature, and get no prediction", path.name, (~complete).sum())
    columns = with_results(table, {"predicted": predicted})
    with staged_file(settings.out, [path, model_path]) as staged:
        write_table(staged, columns)
    log.info("%s: %d predictions, in %s", settings.out, complete.sum(), model.unit)
    return columns
