"""Tables and shapes that a Python caller gives as objects. They are saved, and then read as any file is."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forestmass.errors import InputError


def is_in_memory(value: object) -> bool:
    """Whether this is a DataFrame, a GeoDataFrame, a GeoSeries or a Shapely geometry."""
    return hasattr(value, "to_csv") or hasattr(value, "geom_type")


def save(name: str, value: Any, given: Mapping[str, Any], folder: Path) -> Path:
    """The file of an option's object. Shapes with no CRS are in that of the option's flag, or else in degrees."""
    import geopandas

    if not hasattr(value, "to_csv"):
        value = geopandas.GeoSeries([value])
    if isinstance(value, geopandas.GeoSeries):
        value = geopandas.GeoDataFrame(geometry=value)
    if not isinstance(value, geopandas.GeoDataFrame):
        value.to_csv(path := folder / f"{name}.csv", index=any(value.index.names))
        return path
    if value.crs is None:
        if not (crs := given.get(f"{name}_crs")) and abs(value.total_bounds).max() > 360:
            raise InputError(f"{name}: its coordinates are not degrees, and it has no CRS. Set {name}_crs.")
        value = value.set_crs(_parsed(crs or "EPSG:4326", name))
    value.to_file(path := folder / f"{name}.gpkg", FID="feature_id")
    return path


def _parsed(crs: object, name: str) -> Any:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS.from_user_input(crs)
    except CRSError as error:
        raise InputError(f"{name}_crs: '{crs}' is not a known CRS. Give an EPSG code.") from error
