"""Tables, shapes and rasters that a Python caller gives as objects. They are saved, and then read as any file is."""

import atexit
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from forestmass.errors import InputError
from forestmass.options.marks import Mark, Option


@contextmanager
def temporary_folder(*, until_exit: bool) -> Iterator[Path]:
    """A folder that is removed after the block; or, with `until_exit` and no error, when Python exits.

    Removing it with a lazy result would be too soon, as a cluster may still be computing from that.
    """
    with ExitStack() as removal:
        folder = TemporaryDirectory(prefix="forestmass-", ignore_cleanup_errors=True)
        yield Path(removal.enter_context(folder))
        if until_exit:
            atexit.register(removal.pop_all().close)


def require_xarray(who: str) -> None:
    """Import rioxarray, which gives xarray's objects their `.rio`, or say how to install it."""
    try:
        import rioxarray  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"{who} needs the `xarray` extra. Install it with: pip install xarray rioxarray"
        ) from error


def holds_objects(option: Option, value: object) -> bool:
    """Whether an option's value must be `saved` before it can be validated."""
    if Mark.ADDRESS in option.marks and any(name or _is_xarray(item) for name, item in _named_items(value)):
        return True
    return Mark.IN_MEMORY in option.marks and (hasattr(value, "to_csv") or hasattr(value, "geom_type"))


def saved(key: str, value: Any, given: Mapping[str, Any], folder: Path) -> Path | list[str]:
    """An option's value with files in place of its objects. A dict of layers becomes NAME=PATH for each."""
    if not (isinstance(value, list | tuple | dict) or _is_xarray(value)):
        return _save_frame(key, value, given, folder)
    addresses, items = [], _named_items(value)
    for at, (name, item) in enumerate(items, 1):
        if name and not ("layer" in key and re.fullmatch(r"\w+", name)):
            raise InputError(f"{key}: '{name}' cannot be a name. Only layers have names, of one word each.")
        files = [item]
        if _is_xarray(item):
            require_xarray(f"{key}, as an xarray object,")
            from forestmass.options.cubes import save_cube

            # A layer with no name takes its file's, which must be the same at both dates of a change.
            stem = name or key.removesuffix("_before").removesuffix("_after") + f"_{at}" * (len(items) > 1)
            files = save_cube(key, item, folder / f"{key}_{at}", stem)
        addresses += [f"{name}={file}" if name else str(file) for file in files]
    return addresses


def _is_xarray(value: object) -> bool:
    return hasattr(value, "dims") and hasattr(value, "coords")


def _named_items(value: Any) -> list[tuple[str, Any]]:
    """The items of a value, a list or a dict, each with its key in the dict, if it has one."""
    if isinstance(value, dict):
        return [(str(name), item) for name, item in value.items()]
    if isinstance(value, list | tuple):
        return [pair for item in value for pair in _named_items(item)]
    return [("", value)]


def _save_frame(name: str, value: Any, given: Mapping[str, Any], folder: Path) -> Path:
    """The file of a table or of shapes. Shapes with no CRS are in that of the option's flag, or else in degrees."""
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
