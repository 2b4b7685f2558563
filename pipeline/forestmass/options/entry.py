"""Makes a function of a command's options into a public function that takes them as keywords."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import MISSING
from inspect import Parameter, Signature
from typing import ParamSpec, TypeVar

from forestmass.errors import InputError, Problems
from forestmass.notices import collecting
from forestmass.options.config import load_options
from forestmass.options.engine import reading_for
from forestmass.options.in_memory import holds_objects, saved, temporary_folder
from forestmass.options.marks import options_of
from forestmass.tables.sources import reading_as

Keywords = ParamSpec("Keywords")
Options = TypeVar("Options")
T = TypeVar("T")


def command(
    group: Callable[Keywords, Options], *, despite_unknown_keys: bool = False, is_lazy: bool = False
) -> Callable[[Callable[[Options], T]], Callable[Keywords, T]]:
    """The function takes the fields of `group` as its arguments, for editors and for `help` alike.

    With `despite_unknown_keys`, it runs even if the config has a wrong key, and all problems are raised together.
    If it `is_lazy`, its result reads the inputs later, so the files of any objects stay until Python exits.
    """
    known = options_of(group)
    positional = [name for name, option in known.items() if option.positional or name == "config"]
    if len(positional) > 1:  # the config follows other arguments only as a keyword
        positional = [name for name in positional if name != "config"]

    def decorate(function: Callable[[Options], T]) -> Callable[Keywords, T]:
        def call(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> T:
            if len(arguments) > len(positional) or keywords.keys() & positional[: len(arguments)]:
                raise TypeError(
                    f"{function.__name__}() takes {', '.join(positional)} once, and then keywords"
                )
            given, unknown = dict(zip(positional, arguments, strict=False)) | keywords, Problems()
            with ExitStack() as context:
                context.enter_context(collecting())
                if objects := [n for n in given if n in known and holds_objects(known[n], given[n])]:
                    folder = context.enter_context(temporary_folder(until_exit=is_lazy))
                    given |= {name: saved(name, given[name], given, folder) for name in objects}
                try:
                    with reading_as(given.get("encoding")):  # type: ignore[arg-type]
                        options = load_options(group, given, unknown if despite_unknown_keys else None)  # type: ignore[arg-type]
                    with reading_as(getattr(options, "encoding", None)), reading_for(options):
                        result = function(options)
                except InputError as error:
                    if not unknown.messages:
                        raise
                    unknown.messages += str(error).splitlines()
                unknown.raise_any()
                return result

        parameters = [
            Parameter(
                name,
                Parameter.POSITIONAL_OR_KEYWORD if name in positional else Parameter.KEYWORD_ONLY,
                default=Parameter.empty if known[name].default is MISSING else known[name].default,
                annotation=known[name].kind,
            )
            for name in dict.fromkeys([*positional, *known])
        ]
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(call, name, getattr(function, name))
        call.__signature__ = Signature(parameters, return_annotation=function.__annotations__["return"])  # type: ignore[attr-defined]
        return call

    return decorate
