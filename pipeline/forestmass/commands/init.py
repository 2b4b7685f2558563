"""`forestmass init`: a short config, alone or with the sample data."""

import logging
import shutil
import textwrap
from importlib.resources import files
from pathlib import Path

from forestmass.errors import InputError
from forestmass.options.commands import InitOptions, RunOptions
from forestmass.options.common import CONFIG
from forestmass.options.entry import command
from forestmass.options.marks import options_of

log = logging.getLogger(__name__)
_HEADER = """\
# Run with: forestmass run forestmass.toml
# Paths are relative to this file. A flag wins over its key.
# Write text in single quotes, which keep the backslashes of Windows paths.
"""
_FOOTER = (
    "# Every other flag is a key too, as max_cloud = 20 for --max-cloud 20. See: forestmass run --help\n"
)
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


@command(InitOptions)
def init(options: InitOptions) -> Path:
    """Write `folder`/forestmass.toml, and with `sample` the synthetic data that it names. Returns its path."""
    folder, sample = Path(options.folder), options.sample
    source = Path(str(files("forestmass_sample") / CONFIG)).parent
    data = [
        path.relative_to(source)
        for path in source.rglob("*")
        if path.is_file() and path.suffix not in (".py", ".pyc") and path.name != CONFIG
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
    """The few keys that most runs need, each with its help."""
    known = options_of(RunOptions)
    entries = [
        textwrap.fill(known[key].help, 110, initial_indent="# ", subsequent_indent="# ")
        + f"\n{key} = {value}\n"
        for key, value in (_SAMPLE if sample else _USUAL).items()
    ]
    note = "# The data here are synthetic: see README.md.\n" if sample else ""
    return "\n".join([_HEADER + note, *entries, _FOOTER])
