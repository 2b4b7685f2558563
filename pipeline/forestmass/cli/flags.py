"""A command's flags and help, from the fields of its options."""

from collections.abc import Callable
from typing import Any

import click

from forestmass.errors import InputError
from forestmass.options.marks import Also, ColumnOf, Mark, Option, by_heading, flag

_CONFIG_NOTE = (
    "Each flag is also a key of the config, as max_cloud = 20 for --max-cloud 20. "
    "To turn off a config's switch, put no- before its flag, as in --no-all-land."
)
_METAVARS = {
    Mark.RASTER: "RASTER",
    Mark.VECTOR: "VECTOR",
    Mark.TABLE: "TABLE",
    Mark.FOLDER: "FOLDER",
    Mark.CRS: "CRS",
}


class FlagCommand(click.Command):
    """Calls `function` with the flags that the user gave, as text: its options validate them.

    Every input has a flag. The main ones, and a config, may also be given bare.
    """

    def __init__(self, name: str, group: Any, function: Callable[..., Any]) -> None:
        self.group, self.function, self.sections = group, function, by_heading(group)
        self.known = {option.name: option for options in self.sections.values() for option in options}
        self.bare = [each for each in self.known.values() if each.positional and each.name != "config"]
        # The `out` of a config is that of its main command, so the others must be told theirs.
        config_gives_out = "config" in self.known and self.known["config"].positional
        flags = [
            _flag(each, required=each.name == "out" and not config_gives_out) for each in self.known.values()
        ]
        arguments = click.Argument(["arguments"], nargs=-1)
        super().__init__(name, params=[arguments, *flags], callback=self._call, help=group.__doc__)
        self.epilog = _CONFIG_NOTE if "config" in self.known else None

    def _call(self, arguments: tuple[str, ...], **flags: Any) -> None:
        given = {name: value for name, value in flags.items() if value not in (None, ())}
        words = list(arguments)
        configs = [word for word in words if word.lower().endswith(".toml") or not self.bare]
        if configs and "config" in self.known and "config" not in given:
            given["config"] = words.pop(words.index(configs[0]))
        for option in self.bare:
            if words and option.repeats:
                given[option.name], words = [*words, *given.get(option.name, ())], []
            elif words and option.name not in given:
                given[option.name] = words.pop(0)
        if words:
            raise InputError(
                f"{words[0]}: this argument has no flag before it. "
                "Repeat a flag for each of its values, and put a path with spaces in quotes."
            )
        self.function(**given)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        bare = [option.name.upper() + "..." * option.repeats for option in self.bare]
        return [*bare, *["[CONFIG]"] * ("config" in self.known), "[OPTIONS]"]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"  forestmass {self.group.command} {self.group.example}".rstrip() + "\n")
        for heading, options in self.sections.items():
            with formatter.section(heading):
                formatter.write_dl([(_usage(option), option.explanation) for option in options])


def _names(option: Option) -> list[str]:
    return [flag(name) for name in (option.name, option.mark(Also)) if name]


def _flag(option: Option, *, required: bool) -> click.Option:
    """A value of None stands for "not given", which lets a config's value through."""
    if option.kind is bool:
        return click.Option([f"{flag(option.name)}/{flag(f'no_{option.name}')}"], default=None)
    return click.Option([option.name, *_names(option)], multiple=option.repeats, required=required)


def _usage(option: Option) -> str:
    """A flag with what it takes."""
    if option.kind is bool:
        return flag(option.name)
    if option.is_number:
        takes = "NUMBER"
    elif option.mark(ColumnOf):
        takes = "COLUMN"
    else:
        kinds = option.choices or [text for mark, text in _METAVARS.items() if mark in option.marks]
        takes = "|".join(kinds) or ("PATH" if option.is_path else "TEXT")
    return f"{', '.join(_names(option))} {takes}"
