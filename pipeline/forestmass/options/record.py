"""What a command's options read, and what the outputs may say of them."""

from pathlib import Path
from typing import Any

from forestmass.options.config import split_name
from forestmass.options.marks import Mark, options_of


def input_paths(options: Any) -> list[str | Path]:
    """Every file, folder or address that the options name, except the output."""
    paths: list[str | Path] = []
    for name, option in options_of(options).items():
        value = getattr(options, name)
        if isinstance(value, Path) and Mark.OUTPUT not in option.marks:
            paths.append(value)
        elif value is not None and Mark.ADDRESS in option.marks:
            paths += [split_name(item)[1] for item in (value if isinstance(value, list) else [value])]
    return paths


def shareable(options: Any) -> dict[str, Any]:
    """The options that were set, with only the last part of each path: folders and URLs may be private."""
    paths = {str(path): Path(str(path).partition("?")[0]).name for path in input_paths(options)}

    def short(value: Any) -> Any:
        if isinstance(value, list):
            return [short(item) for item in value]
        return paths.get(split_name(str(value))[1], value)

    return {
        name: short(getattr(options, name))
        for name, option in options_of(options).items()
        if not any(mark in option.marks for mark in (Mark.OUTPUT, Mark.PRIVATE, Mark.MODEL))
        and getattr(options, name) != option.default
    }
