"""A command's options from a TOML file and from flags, validated once."""

import logging
import os
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from annotated_types import Interval
from pydantic_core import CoreSchema, SchemaValidator, ValidationError, core_schema

from forestmass.errors import InputError, Problems
from forestmass.options.commands import CONFIG_COMMANDS, PREDICTOR_KEYS
from forestmass.options.common import CONFIG
from forestmass.options.marks import Mark, Needs, Option, flag, options_of
from forestmass.tables.sources import read_text
from forestmass_tiles.web.addresses import is_remote

log = logging.getLogger(__name__)
Options = TypeVar("Options")
# These are alternatives, so a flag for one drops the others from the config.
_RIVALS = {
    "mask": ("all_land", "mask_before", "mask_after"),
    "mask_before": ("all_land", "mask"),
    "all_land": ("mask", "mask_before", "mask_after", "mask_values", "mask_field"),
}


def load_options(group: type[Options], given: Mapping[str, Any], unknown: Problems | None = None) -> Options:
    """The options of `given["config"]`, with `given` in place of any that both have.

    With `unknown`, a config key that is no setting is noted there, so that other checks can go on.
    """
    known, problems = options_of(group), Problems()
    given = {key: value for key, value in given.items() if value is not None}
    if known.keys() & {"config", "table"} and given.keys() - known.keys():
        # One set of keywords, like one config, may serve several commands.
        for key in sorted(given.keys() & _config_keys().keys() - known.keys() - {"config"}):
            log.info("%s has no use here, and is ignored", flag(key))
            del given[key]
    values = _from_config(_config(known, given), known, problems, unknown or problems)
    for key, rivals in _RIVALS.items():
        if given.get(key):
            values = {name: value for name, value in values.items() if name not in rivals}
    for key, value in given.items():
        with problems.gather():
            values[key] = _validated(_option(known, key, value, flag(key)), value, flag(key), Path())
    problems.raise_any()
    values = {key: value for key, value in values.items() if not _is_unset(value)}
    if "trees" in values and "plots_crs" in known:  # a tree list with coordinates is its own table of plots
        values.setdefault("plots", values["trees"])
    for name, option in known.items():
        if name not in values and (Mark.REQUIRED in option.marks or (option.positional and name != "config")):
            problems.messages.append(f"{flag(name)} is needed.")
        for other in (mark.other for mark in option.marks if isinstance(mark, Needs)):
            if name in values and not values.keys() & {other, f"{other}_before"}:
                problems.messages.append(f"{flag(name)} needs {flag(other)} too.")
    problems.raise_any()
    return group(**values)


def config_out(path: str) -> Path | None:
    """The output folder that a config names, whatever else it holds or lacks."""
    out: Path | None = _from_config(Path(path), {"out": _config_keys()["out"]}, Problems(), Problems()).get(
        "out"
    )
    return out


@cache
def _config_keys() -> dict[str, Option]:
    return {
        name: option
        for group in CONFIG_COMMANDS
        for name, option in options_of(group).items()
        if name != "map"
    }


def _is_unset(value: Any) -> bool:
    return value is False or (isinstance(value, list | str) and not value)


def _config(known: Mapping[str, Option], given: Mapping[str, Any]) -> Path | None:
    if "config" in given:
        return Path(given["config"])
    names_inputs = given.keys() & {"plots", *PREDICTOR_KEYS}
    if known.keys() >= {"config", "plots", "imagery"} and not names_inputs and Path(CONFIG).is_file():
        log.info("Reading %s in the working folder", CONFIG)
        return Path(CONFIG)
    return None


def _from_config(
    path: Path | None, known: Mapping[str, Option], problems: Problems, unknown: Problems
) -> dict[str, Any]:
    if path is None:
        return {}
    keys = _config_keys() | {**known}
    values: dict[str, Any] = {"config": path}
    for key, value in _read(path).items():
        key = key.lower().replace("-", "_")
        with (problems if key in keys else unknown).gather():
            option = _option(keys, key, value, f"{path}: {key}")
            if key in known and not {Mark.PYTHON_ONLY, Mark.NOT_FROM_CONFIG} & set(option.marks):
                values[key] = _validated(option, value, f"{path}: {key}", path.parent)
    return values


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}. Write key = 'text', in straight single quotes, "
            "which also keep the backslashes of Windows paths."
        ) from error


def _option(known: Mapping[str, Option], key: str, value: Any, where: str) -> Option:
    if key in known:
        return known[key]
    nearest = get_close_matches(key, known, n=1, cutoff=0.3)
    hint = f"Did you mean {nearest[0]}?" if nearest else "Each flag in `forestmass run --help` is one."
    raise InputError(
        f"{where}: there is no such setting. {'Keys need no [section].' if isinstance(value, dict) else hint}"
    )


def _validated(option: Option, value: Any, where: str, folder: Path) -> Any:
    if isinstance(value, str) and not value:  # this leaves a key unset
        return value
    if Mark.MODEL in option.marks and not isinstance(value, str | Path):
        return value
    limits = option.mark(Interval) or Interval()
    try:
        value = SchemaValidator(_schema(option, limits)).validate_python(_as_text(option, value))
    except ValidationError as error:
        first = error.errors()[0]
        if "than" in first["type"] and None not in (limits.ge, limits.le):
            raise InputError(
                f"{where}: {value} is out of range. Give {limits.ge:g} to {limits.le:g}."
            ) from error
        raise InputError(f"{where}: {value!r} is not valid. {first['msg']}.") from error
    if option.is_path:
        if url := re.fullmatch(
            r"([a-z][a-z0-9+]+):/(.+)", Path(value).as_posix()
        ):  # Path has dropped a slash
            raise InputError(
                f"{where}: {url[1]}://{url[2]} is an address, where a path is needed. Download it."
            )
        return Path(_located(value, where, folder))
    if isinstance(value, list):
        return [_address(option, item, where, folder) for item in value]
    return _address(option, value, where, folder) if isinstance(value, str) else value


def _schema(option: Option, limits: Interval) -> CoreSchema:
    if option.choices:
        return core_schema.literal_schema(list(option.choices))
    if option.is_number:
        is_whole = option.kind in (int, int | None)
        bounds = {name: bound for name in ("ge", "gt", "le") if (bound := getattr(limits, name)) is not None}
        return (core_schema.int_schema if is_whole else core_schema.float_schema)(**bounds)
    if option.repeats:
        return core_schema.list_schema()
    return core_schema.bool_schema() if option.kind is bool else core_schema.str_schema()


def _as_text(option: Option, value: Any) -> Any:
    """A text option may be given as a number, a date or a list; a repeated one as a single item."""
    items = value if isinstance(value, list | tuple) else [value]
    if option.repeats:
        return [str(item) for item in items]
    if option.kind == str | None and not isinstance(value, bool | dict):
        return option.separator.join(map(str, items))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _address(option: Option, text: str, where: str, folder: Path) -> str:
    if not option.is_address(text, folder):
        return text
    name, rest = split_name(text) if "layer" in option.name else (None, text)
    return (f"{name}=" if name else "") + _located(rest, where, folder)


def _located(text: str, where: str, folder: Path) -> str:
    """A path as seen from the working folder."""
    if re.search(r"[\x00-\x1f]", text):
        raise InputError(f"{where}: a backslash in {text!r} was read as an escape. Use single quotes.")
    if is_remote(text) or text.startswith("stac:"):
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
