"""Flags from option dataclasses, so that a flag, its config key and its help are declared once."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import typer

Command = Callable[..., None]
_CONFIG = "A TOML file whose keys are the flags. Flags win."
Config = Annotated[Path | None, typer.Argument(help=_CONFIG)]
ConfigFlag = Annotated[Path | None, typer.Option(help=_CONFIG)]
ModelFile = Annotated[Path, typer.Argument(help="A model.json, or its folder.")]


def with_options(*groups: type) -> Callable[[Command], Command]:
    """Give a command one flag per field of `groups`. Those that the user gives arrive in its `**options`."""
    flags = {flag.name: flag for group in groups for flag in _flags(group)}

    def decorate(command: Command) -> Command:
        own = [p for p in signature(command).parameters.values() if p.kind is not Parameter.VAR_KEYWORD]
        added = [flag for name, flag in flags.items() if name not in {p.name for p in own}]
        unset = {flag.name for flag in added}

        @wraps(command)
        def call(**given: Any) -> None:
            command(
                **{name: value for name, value in given.items() if value is not None or name not in unset}
            )

        call.__signature__ = signature(command).replace(parameters=own + added)  # type: ignore[attr-defined]
        call.__annotations__ = {p.name: p.annotation for p in own + added}
        return call

    return decorate


def _flags(group: type) -> list[Parameter]:
    hints = get_type_hints(group, include_extras=True)
    flags = []
    for field in fields(group):
        kind, text, *_ = get_args(hints[field.name])
        if isinstance(field.default, str | int | float) and field.default is not False:
            text += f" Default: {field.default}."
        # None stands for "not given", which lets a config file's value through.
        annotation = Annotated[kind | None, typer.Option(help=text, show_default=False)]  # type: ignore[valid-type]
        flags.append(Parameter(field.name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    return flags
