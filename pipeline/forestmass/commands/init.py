"""`forestmass init`: a commented config, alone or with the sample data."""

import logging
import shutil
from dataclasses import MISSING, fields
from importlib.resources import files
from pathlib import Path
from typing import get_args, get_type_hints

from forestmass.errors import InputError
from forestmass.options.groups import CONFIG, Settings

log = logging.getLogger(__name__)
_HEADER = """\
# Run with: forestmass run forestmass.toml
# Every flag is a key here, and a flag wins over its key. Paths are relative to this file.
# Write text in single quotes, which keep the backslashes of Windows paths.
"""
_USUAL = {
    "imagery": "['scenes']",
    "dem": "['dem.tif']",
    "plots": "'plots.csv'",
    "region": "'region.geojson'",
    "mask": "'mask.tif'",
    "out": "'out'",
}
_SAMPLE = _USUAL | {
    "plot_size": "'20x30'",
    "trees": "'trees.csv'",
    "equation": "'weighed_trees.csv'",
    "pool": "'above-ground'",
    "zones": "'zones.geojson'",
    "zone_field": "'name'",
    "design": "'random'",
    "topographic_correction": "true",
}


def init(folder: str | Path, *, sample: bool = False) -> Path:
    """Write `folder`/forestmass.toml, and with `sample` the synthetic data that it names. Returns its path."""
    folder, source = Path(folder), Path(str(files("forestmass_sample") / CONFIG)).parent
    data = [
        path.relative_to(source)
        for path in source.rglob("*")
        if path.is_file() and path.suffix not in (".py", ".pyc", ".toml")
    ]
    data = data if sample else []
    if taken := [folder / name for name in (Path(CONFIG), *data) if (folder / name).exists()]:
        raise InputError(f"{taken[0]}: this file exists, and is left as it is. Choose a new folder.")
    for name in (Path(CONFIG), *data):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name in data:
        shutil.copyfile(source / name, folder / name)
    (folder / CONFIG).write_text(config_text(sample=sample), "utf-8")
    log.info("Wrote %s. Next: forestmass run %s", folder / CONFIG, folder / CONFIG)
    return folder / CONFIG


def config_text(*, sample: bool) -> str:
    """Every key with its help: first those that are set, then the rest, commented out."""
    chosen, hints = _SAMPLE if sample else _USUAL, get_type_hints(Settings, include_extras=True)
    entries = {key: f"# {get_args(hints[key])[1]}\n{key} = {value}\n" for key, value in chosen.items()}
    for field in fields(Settings):
        kind, text, *_ = get_args(hints[field.name])
        blank = "[]" if field.default is MISSING else "0" if kind in (int | None, float | None) else "''"
        value = blank if field.default in (None, MISSING) else repr(field.default).lower()
        entries.setdefault(field.name, f"# {text}\n# {field.name} = {value}\n")
    note = "# The data here are synthetic: see README.md.\n" if sample else ""
    return "\n".join([_HEADER + note, *entries.values()])
