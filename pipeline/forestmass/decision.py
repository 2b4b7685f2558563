"""The one way to settle what an input means: a flag, else its header, else its values, else a question.

A reader calls `decide`, checks the values against the result, and then calls `doubt` if they do not fit it and
`assume` if they do:

>>> unit = decide(None, "mm", "cm")
>>> unit.value, unit.known_from
('mm', 'header')
"""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeVar

from forestmass.errors import InputError
from forestmass.notices import assume, collecting, warn

T = TypeVar("T")
OptionsT = TypeVar("OptionsT", bound=Any)  # a dataclass of options
Flags = Mapping[str, Any]  # options by their Python names, such as {"dbh_unit": "cm"}


@dataclass(frozen=True)
class Decision(Generic[T]):
    """A value, such as a column's unit, and how it is known."""

    value: T
    known_from: Literal["flag", "header", "values"]

    @property
    def is_stated(self) -> bool:
        return self.known_from == "flag"

    @property
    def is_assumed(self) -> bool:
        return self.known_from == "values"

    def doubt(self, question: InputError, code: str, /, **values: Any) -> None:
        """The data do not fit it: raise `question`, or only give the warning `code` if the user has stated it."""
        if not self.is_stated:
            raise question
        warn(code, **values)

    def assume(self, code: str, /, **values: Any) -> None:
        """Record the assumption `code`, unless a flag or a header gave the value."""
        if self.is_assumed:
            assume(code, **values)


def decide(stated: T | None, from_header: T | None, from_values: T | InputError) -> Decision[T]:
    """The first that is given. `from_values` is what the data suggest, or the question to raise if they cannot."""
    if stated is not None:
        return Decision(stated, "flag")
    if from_header is not None:
        return Decision(from_header, "header")
    if isinstance(from_values, InputError):
        raise from_values
    return Decision(from_values, "values")


class AmbiguousError(InputError):
    """A question to the user. `readings` maps each way to read the input to the flags that would state it."""

    def __init__(self, cause: str, readings: Mapping[str, Flags]) -> None:
        super().__init__(cause, readings)
        self.cause, self.readings = cause, readings

    def __str__(self) -> str:
        return self.text(lambda _: "")

    def text(self, result_of: Callable[[Flags], str]) -> str:
        """The message, with what `result_of` says of each reading.

        >>> str(AmbiguousError("No unit.", unit_readings("dbh_unit", "cm mm")))
        'No unit. If in cm, set --dbh-unit cm. If in mm, set --dbh-unit mm.'
        """
        each = (f"If {case}, set {_typed(flags)}{result_of(flags)}." for case, flags in self.readings.items())
        return " ".join([self.cause, *each])


def unit_readings(option: str, units: str) -> dict[str, Flags]:
    """A reading for each of the space-separated `units`, stated by setting `option` to it."""
    return {f"in {'inches' if unit == 'in' else unit}": {option: unit} for unit in units.split()}


def ask_with_results(compute: Callable[[OptionsT], T], options: OptionsT, describe: Callable[[T], str]) -> T:
    """`compute(options)`. If that raises a question, each reading is computed too, and the message gives its result."""

    def result_of(flags: Flags) -> str:
        disabled = logging.root.manager.disable
        logging.disable(logging.WARNING)
        try:
            with collecting():
                return f" ({describe(compute(replace(options, **flags)))})"
        except InputError as error:
            return " (another question follows)" if isinstance(error, AmbiguousError) else " (then refused)"
        finally:
            logging.disable(disabled)

    try:
        return compute(options)
    except AmbiguousError as error:
        raise InputError(error.text(result_of)) from None


def _typed(flags: Flags) -> str:
    """The flags as they are typed on a command line."""
    words = []
    for name, value in flags.items():
        words.append("--" + name.replace("_", "-"))
        if value is not True:
            words.append(value if re.fullmatch(r"[\w,./-]+", value) else f'"{value}"')
    return " ".join(words)
