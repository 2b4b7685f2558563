"""Settings from a TOML file and from flags, checked once."""

import logging
import os
import re
import tomllib
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from forestmass.errors import InputError, Problems
from forestmass.options.groups import ADDRESS, CONFIG, Settings
from forestmass.tables.sources import read_text
from forestmass_tiles.addresses import is_remote

log = logging.getLogger(__name__)
HINTS = get_type_hints(Settings, include_extras=True)
LIMITS = {
    "workers": (1, 1024),
    "tile_size": (1, 8192),
    "seed": (0, 2**63),
    "carbon_fraction": (0.01, 1),
    "scale": (1e-12, 1e6),
    "offset": (-1e6, 1e6),
    "resolution": (1e-9, 1e6),
    "sun_elevation": (0.1, 90),
    "sun_azimuth": (-180, 360),
}
NEEDS = {
    "offset": "scale",
    "sun_elevation": "sun_azimuth",
    "sun_azimuth": "sun_elevation",
    "topographic_correction": "dem",
    "mask_values": "mask",
    "mask_field": "mask",
    "zone_field": "zones",
    "region_crs": "region",
    "trees": "equation",
    "equation": "trees",
}


def flag(key: str) -> str:
    """A key as it is typed on the command line."""
    return "--" + key.replace("_", "-")


def load_settings(
    config: str | Path | None, options: dict[str, Any], *required: str, unknown: Problems | None = None
) -> Settings:
    """The config's settings, with `options` in place of any that both give.

    With `unknown`, a config key that is no setting is noted there, so that other checks can go on.
    """
    problems, values = Problems(), {}
    given = {key: value for key, value in options.items() if value is not None}
    names_inputs = config is not None or given.keys() & {"plots", "imagery", "dem", "layer"}
    if "plots" in required and not names_inputs and Path(CONFIG).is_file():
        config = CONFIG
        log.info("Reading %s in the working folder", config)
    if config is not None:
        for key, value in _read(Path(config)).items():
            key = key.lower().replace("-", "_")
            with (problems if key in HINTS else unknown or problems).gather():
                values[key] = _checked(key, value, f"{config}: {key}", Path(config).parent)
    # Either of these two answers one question, so a flag for one overrules the config's other.
    for key, rivals in (("mask", ["all_land"]), ("all_land", ["mask", "mask_values", "mask_field"])):
        if given.get(key):
            values = {name: value for name, value in values.items() if name not in rivals}
    for key, value in given.items():
        with problems.gather():
            values[key] = _checked(key, value, flag(key), Path())
    problems.raise_any()
    present = {key for key, value in values.items() if value is not False and value not in ([], "")}
    problems.messages += [f"{flag(key)} is needed." for key in required if key not in present]
    problems.messages += [
        f"{flag(key)} needs {flag(other)} too."
        for key, other in NEEDS.items()
        if key in present and other not in present
    ]
    problems.raise_any()
    return Settings(**{key: values[key] for key in present})


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}. Write key = 'text', in straight single quotes, "
            "which also keep the backslashes of Windows paths."
        ) from error


def _checked(key: str, value: Any, where: str, folder: Path) -> Any:
    if key not in HINTS:
        nearest = get_close_matches(key, HINTS, n=1, cutoff=0.3)
        hint = f"Did you mean {nearest[0]}?" if nearest else "`forestmass init` writes them all out."
        raise InputError(
            f"{where}: there is no such setting. {'Keys need no [section].' if isinstance(value, dict) else hint}"
        )
    if isinstance(value, str) and not value:  # as the commented keys of a new config are
        return value
    kind, _, *marks = get_args(HINTS[key])
    several = isinstance(value, list | tuple)
    if get_origin(kind) is list:
        value = [str(item) for item in (value if several else [value])]
    elif kind == str | None and not isinstance(value, bool | dict):
        value = ("x" if key == "plot_size" else "/" if key == "dates" else ",").join(
            map(str, value if several else [value])
        )
    try:
        if (
            type(value) is not kind
            and type(value) not in get_args(kind)
            and not (value and value in get_args(kind))
        ):
            value = TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{where}: {value!r} will not do. {error.errors()[0]['msg']}.") from error
    if key in LIMITS and not LIMITS[key][0] <= value <= LIMITS[key][1]:
        raise InputError(f"{where}: {value} is out of range. Give {LIMITS[key][0]:g} to {LIMITS[key][1]:g}.")
    if isinstance(value, Path):
        return Path(_located(key, str(value), where, folder))
    if ADDRESS in marks and isinstance(value, list):
        return [_located(key, item, where, folder) for item in value]
    return _located(key, value, where, folder) if ADDRESS in marks and value else value


def _located(key: str, text: str, where: str, folder: Path) -> str:
    """A path as seen from the working folder."""
    if re.search(r"[\x00-\x1f]", text):
        raise InputError(f"{where}: a backslash in {text!r} was read as an escape. Use single quotes.")
    if key == "layer" and (named := split_name(text))[0]:
        return f"{named[0]}={_located('', named[1], where, folder)}"
    if is_remote(text) or (key == "equation" and split_name(text.replace(" ", ""))[0]):
        return text
    path = folder / os.path.expanduser(text)  # noqa: PTH111 (it leaves an unknown ~name as it is)
    return str(path if path.exists() or "\\" not in text else folder / text.replace("\\", "/"))


def split_name(text: str) -> tuple[str | None, str]:
    """NAME and the rest of NAME=REST.

    >>> split_name("lidar=maps/p95.tif"), split_name("maps/p=95.tif")
    (('lidar', 'maps/p95.tif'), (None, 'maps/p=95.tif'))
    """
    found = re.fullmatch(r"(\w+)=(.+)", text)
    return (found[1], found[2]) if found and not Path(text).exists() else (None, text)


def input_paths(settings: Settings) -> list[str | Path]:
    """Every file or folder that the settings name, except the output."""
    paths: list[str | Path] = []
    for key in (field.name for field in fields(settings) if field.name != "out"):
        value = getattr(settings, key)
        if isinstance(value, Path):
            paths.append(value)
        elif value and ADDRESS in get_args(HINTS[key])[2:]:
            paths += [split_name(item)[1] for item in (value if isinstance(value, list) else [value])]
    return paths


def shareable(settings: Settings) -> dict[str, Any]:
    """The settings that were set, with only the last part of each path: folders and URLs may be private."""
    paths = {str(path): Path(str(path).partition("?")[0]).name for path in input_paths(settings)}

    def short(value: Any) -> Any:
        if isinstance(value, list):
            return [short(item) for item in value]
        return paths.get(split_name(str(value))[1], value)

    defaults = vars(Settings()) | {"out": settings.out, "scheduler": settings.scheduler}
    return {key: short(value) for key, value in vars(settings).items() if value != defaults[key]}
