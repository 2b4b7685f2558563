"""A command's flags, from the fields of its options."""

from collections.abc import Callable
from dataclasses import MISSING
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import typer

from forestmass.options.marks import Mark, Option, options_of


def with_flags(group: type, function: Callable[..., Any]) -> Callable[..., None]:
    """A function for Typer that calls `function` with the flags that the user gave."""
    known = options_of(group)
    # The `out` of a config is that of its main command, so the others must be told theirs.
    config_gives_out = "config" in known and known["config"].positional
    parameters = [
        _parameter(option, required=option.name == "out" and not config_gives_out)
        for option in sorted(known.values(), key=lambda option: not option.positional)
        if Mark.PYTHON_ONLY not in option.marks
    ]
    if config_gives_out:  # as the other commands take it
        as_flag = Annotated[Path | None, typer.Option("--config", hidden=True)]
        parameters.append(Parameter("config_flag", Parameter.KEYWORD_ONLY, default=None, annotation=as_flag))

    def call(config_flag: Path | None = None, **given: Any) -> None:
        given |= {"config": config_flag} if config_flag else {}
        function(**{name: value for name, value in given.items() if value is not None})

    call.__doc__ = group.__doc__
    call.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _parameter(option: Option, *, required: bool) -> Parameter:
    """A default of None stands for "not given", which lets a config's value through."""
    text = option.help
    if isinstance(option.default, str | int | float) and option.default is not False:
        text += f" Default: {option.default}."
    about = (typer.Argument if option.positional else typer.Option)(help=text, show_default=False)
    default = Parameter.empty if required or option.default is MISSING else None
    return Parameter(
        option.name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[option.kind | None, about]
    )
