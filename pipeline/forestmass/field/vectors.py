"""Boundaries, masks and zones from vector files."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from forestmass.errors import InputError
from forestmass.field import coordinates
from forestmass.field.datum import parse_crs, resolve_crs
from forestmass.notices import assume, warn
from forestmass.tables import Role, Table
from forestmass.tables.headers import BARE_IDS, BARE_NAMES
from forestmass.tables.layers import Layer, is_vector, read_layer
from forestmass.tables.table import attribute_table
from forestmass.tables.writing import Column, is_numeric

__all__ = ["Polygons", "is_vector", "read_polygons", "write_polygons"]

log = logging.getLogger(__name__)

Geometries = NDArray[np.object_]
_LABELS = (  # the columns that name polygons, in order of preference
    Role.of("name", "", f"{BARE_NAMES} zone_name 名字 区域名称 分区名称 mc"),
    Role.of("zone", "", "zone_id stratum label compartment stand 分区 区域 小班号 林班号"),
    Role.of("id", "", f"{BARE_IDS} code 代码"),
)
_POLYGONAL = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


@dataclass(frozen=True)
class Polygons:
    """Valid 2-D polygons or multipolygons, one for each feature that has an area, with a label each."""

    path: Path
    geometry: Geometries
    crs: CRS
    labels: list[str]


def read_polygons(
    path: str | Path,
    *,
    crs: str | CRS | None = None,
    crs_flag: str,
    field: str | None = None,
    field_flag: str | None = None,
    datum_shift: str | None = None,
) -> Polygons:
    """Read a vector file's polygons. `crs`, which the user sets with `crs_flag`, overrides the file's own.

    With `field_flag`, their labels will be shown, and the user is asked for `field` if no column plainly holds them.
    """
    path = Path(path)
    layer = read_layer(path, polygons=True)
    shapes, system = read_shapes(path, layer, crs, crs_flag, datum_shift)
    geometry = polygonal(path, shapes)
    kept = ~shapely.is_missing(geometry)
    if not kept.any():
        raise InputError(f"{path}: it holds points or lines, and no polygons. Give a file of polygons.")
    if not kept.all():
        warn("tables.no_area", file=path.name, count=int((~kept).sum()), features=len(kept))
    labels = np.array(_labels(attribute_table(path, layer), field, field_flag, kept), dtype=object)
    return Polygons(path, geometry[kept], system, labels[kept].tolist())


def read_shapes(
    path: Path, layer: Layer, crs: str | CRS | None, crs_flag: str, datum_shift: str | None
) -> tuple[Geometries, CRS]:
    """A layer's geometry and its CRS, checked against each other."""
    shapes = shapely.from_wkb(np.array(layer.wkb, dtype=object), on_invalid="fix")
    if (shapely.is_missing(shapes) | shapely.is_empty(shapes)).all():
        raise InputError(f"{path}: none of its features has a shape. Export it again.")
    west, south, east, north = shapely.bounds(shapes).T
    x, y = np.concatenate([west, east]), np.concatenate([south, north])
    if (given := crs or layer.crs) is None:
        hint = coordinates.suggest_crs(x, y, crs_flag)
        raise InputError(f"{path}: the file does not say what CRS its coordinates are in. {hint}")
    system = resolve_crs(given if crs is None else parse_crs(crs, crs_flag), str(path), datum_shift)
    if crs and layer.crs and not parse_crs(crs, crs_flag).equals(layer.crs, ignore_axis_order=True):
        warn("tables.other_crs", file=path.name, crs=system.name, flag=crs_flag)
    if not coordinates.fits(x, y, system):
        raise InputError(f"{path}: {coordinates.misfit(x, y, system, crs_flag)}")
    # Only a shape that lies wholly beyond 180° may move: one that straddles it would be torn.
    if system.is_projected or np.nanmin(west) >= 180:
        shapes = shapely.transform(shapes, lambda x, y: coordinates.as_in(x, y, system), interleaved=False)
    _refuse_stray_vertices(path, shapes, system)
    return shapes, system


def _refuse_stray_vertices(path: Path, shapes: Geometries, crs: CRS) -> None:
    west, south, east, north = shapely.bounds(shapes).T
    fine = coordinates.possible(west, south, crs) & coordinates.possible(east, north, crs)
    strays = np.flatnonzero(~fine & ~np.isnan(west))
    if len(strays):
        raise InputError(
            f"{path}: feature {strays[0] + 1} has a vertex that cannot be in {crs.name}. Correct it."
        )


def polygonal(path: Path, shapes: Geometries) -> Geometries:
    """The area of each shape as a valid polygon or multipolygon, or None where it has none."""
    shapes = np.where(shapely.get_dimensions(shapes) == 2, shapes, np.array(None))
    for index in np.flatnonzero(shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION):
        parts = shapely.get_parts(shapely.get_parts(shapes[index]))
        shapes[index] = shapely.multipolygons(parts[shapely.get_type_id(parts) == _POLYGONAL[0]])
    broken = ~shapely.is_valid(shapes) & ~shapely.is_missing(shapes)
    if broken.any():
        log.info("%s: repaired %d invalid polygons", path.name, broken.sum())
        # The method "structure" unites parts that overlap; "linework" would make their overlap a hole.
        shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    whole = np.isin(shapely.get_type_id(shapes), _POLYGONAL) & ~shapely.is_empty(shapes)
    return np.where(whole, shapes, np.array(None))


def _labels(table: Table, field: str | None, flag: str | None, kept: NDArray[np.bool_]) -> list[str]:
    """Each feature's name: from `field`, a column with a usual name or the only column that fits; or its number."""
    if field is not None:
        header = table.column(field)
        labels = table.labels(header)
        blank = kept & np.array([not label for label in labels])
        table.refuse(header, blank, "is empty. Give every polygon a value there, or choose another field.")
        return labels
    numbers = [str(number) for number in range(1, len(table) + 1)]
    cells = {header: list(compress(table.text(header), kept)) for header in table.headers}
    usable = [header for header, own in cells.items() if _could_be_names(own)]
    for role in _LABELS:
        for header in table.candidates(role):
            # Programs add an id of their own, which counts the rows or is always 0.
            if all(cells[header]) and (role.name != "id" or header in usable):
                return table.text(header)
    if not flag:
        return numbers
    if not usable:
        assume("rasters.numbered", file=table.path.name)
        return numbers
    first = cells[usable[0]]
    if len(usable) == 1 and all(first) and len(set(first)) == len(first):
        assume("rasters.named_by", file=table.path.name, column=usable[0], flag=flag)
        return table.text(usable[0])
    listed = "; ".join(f"{header} ({', '.join(cells[header][:3])})" for header in usable[:12])
    raise InputError(f"{table.path}: say which column names its polygons. Set {flag} to one of: {listed}.")


def _could_be_names(cells: list[str]) -> bool:
    """Whether a column could hold names: it is not constant, nor row numbers, nor an area or a length."""
    counts = [[str(start + row) for row in range(len(cells))] for start in (0, 1)]
    is_measure = any(re.fullmatch(r"\d+\.\d{3,}", cell) for cell in cells)
    return any(cells) and (len(set(cells)) > 1 or len(cells) == 1) and cells not in counts and not is_measure


def write_polygons(path: str | Path, polygons: Polygons, columns: Mapping[str, Column]) -> None:
    """Write polygons and their columns as a GeoPackage, in one layer that is named after the file."""
    from pyogrio import raw

    raw.write(
        Path(path),
        shapely.to_wkb(polygons.geometry),
        [_field(column) for column in columns.values()],
        list(columns),
        driver="GPKG",
        geometry_type="MultiPolygon",
        promote_to_multi=True,
        # In the newer form, a bound CRS is taken for the WGS 84 that it is bound to.
        crs=polygons.crs.to_wkt("WKT1_GDAL" if polygons.crs.is_bound else "WKT2_2019"),
        # Version 1.4 draws a warning from the GDAL of older QGIS releases.
        dataset_options={"VERSION": "1.2"},
        layer_options={"FID": "feature_id"} if "fid" in map(str.lower, columns) else None,
    )


def _field(column: Column) -> NDArray[Any]:
    if is_numeric(column):
        return column
    if any(isinstance(cell, str) for cell in column):
        return np.array(column, dtype=object)
    return np.array([np.nan if cell is None else cell for cell in column])
