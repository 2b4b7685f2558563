"""Which columns of a table are predictors, where the user has not said."""

import re

from forestmass.errors import InputError
from forestmass.field.plots.target import named_quantity
from forestmass.model.provenance import Provenance
from forestmass.model.training import in_fixed_order
from forestmass.notices import assume
from forestmass.predictors.indices import INDICES
from forestmass.predictors.stack import RESERVED, STANDARD
from forestmass.predictors.terrain import TERRAIN
from forestmass.tables import Table, units
from forestmass.tables.table import quoted

# Headers of ids, coordinates and dates: numeric, but never predictors.
_LABEL = re.compile(
    r"(plot|stand|site|point|sample|object|f)?(id|no|number|code)|plot|stand|index|unnamed\d*|column\d+"
    r"|(utm)?[xy](utm|coord)?|lon|long|longitude|lat|latitude|easting|northing|(survey)?(date|year)"
    r"|.*(号|坐标)|经度|纬度|(调查)?(日期|年份)|"
)
# Headers that can only be a satellite band, a spectral index or a terrain variable.
_SENSED = re.compile(
    r"(sr|tm|etm|oli)?b(and)?\d+a?|swir|evi2?|nbr2?|nd[mws]i|gndvi|msavi2?|tc[bgw]|hh|hv|vv|vh"
    r"|dem|elev|altitude|海拔|高程|坡度"
)


def default_predictors(table: Table, taken: set[str | None], provenance: Provenance) -> list[str]:
    """The features that `sample` wrote. In any other table, every numeric column must be remotely sensed.

    `taken` are the columns that have another use. A field measurement among the predictors would give a model
    that looks accurate and cannot be mapped.
    """
    headers = {header: units.key(header) for header in table.headers if header not in taken}
    if provenance.features is not None:
        written = set(map(units.key, provenance.features))
        names = [header for header, key in headers.items() if key in written]
    else:
        ours = set(map(units.key, RESERVED))
        numbers = [
            header
            for header, key in headers.items()
            if key not in ours and not _LABEL.fullmatch(key) and table.is_numeric(header)
        ]
        names = _sensed(table, [header for header in numbers if not named_quantity(header)], taken)
    if not names:
        raise InputError(
            f"{table.path}: there is no column to predict from. Add them with `forestmass sample`, "
            "or name them with --features."
        )
    return in_fixed_order(names)


def _sensed(table: Table, numbers: list[str], taken: set[str | None]) -> list[str]:
    known = set(map(units.key, (*STANDARD, *INDICES, *TERRAIN)))
    names = {header: {units.key(header), units.split_header(header).name} for header in numbers}
    others = [h for h, keys in names.items() if not (keys & known or any(map(_SENSED.fullmatch, keys)))]
    if (sampled := _sampled_span(table, taken)) is not None:
        if layers := [header for header in others if header in sampled]:
            assume("plots.predictors", file=table.path.name, columns=layers)
        return [header for header in numbers if header in sampled or header not in others]
    if others:
        usable = in_fixed_order([header for header in numbers if header not in others])
        raise InputError(
            f"{table.path}: the columns {quoted(others)} could be predictors, or else ids or measurements on "
            "the ground, which no map has. Name the predictors with --features"
            + (f", as in --features {','.join(usable)}." if usable else ".")
        )
    return numbers


def _sampled_span(table: Table, taken: set[str | None]) -> list[str] | None:
    """In a table from `sample` with no list of its features, the columns between `lat` and the target."""
    headers = table.headers
    if headers[:3] != ["plot_id", "lon", "lat"] or "excluded" not in headers:
        return None
    ends = {"observed", "excluded", *taken} - {"cluster"}
    return headers[3 : next(place for place in range(3, len(headers)) if headers[place] in ends)]
