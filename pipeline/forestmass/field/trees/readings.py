"""A tree list that can be read in several ways: the refusal gives each reading with its result."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from forestmass.errors import InputError
from forestmass.notices import collecting
from forestmass.options.trees import TreeOptions

Flags = Mapping[str, Any]
Options = TypeVar("Options", bound=TreeOptions)
Result = TypeVar("Result")
_SPELLED = {"in": "inches"}


class AmbiguousError(InputError):
    """A question to the user. `readings` has each thing that may be true, with the options that state it."""

    def __init__(self, cause: str, readings: Mapping[str, Flags]) -> None:
        super().__init__(cause, readings)
        self.cause, self.readings = cause, readings

    def __str__(self) -> str:
        return self.text(lambda _: "")

    def text(self, result_of: Callable[[Flags], str]) -> str:
        """The message, with what `result_of` says of each reading.

        >>> str(AmbiguousError("No unit.", {"in cm": {"dbh_unit": "cm"}, "in mm": {"dbh_unit": "mm"}}))
        'No unit. If in cm, set --dbh-unit cm. If in mm, set --dbh-unit mm.'
        """
        each = (f"If {case}, set {_typed(flags)}{result_of(flags)}." for case, flags in self.readings.items())
        return " ".join([self.cause, *each])


def unit_readings(option: str, units: str) -> dict[str, Flags]:
    """A reading for each of these units, which spaces separate."""
    return {f"in {_SPELLED.get(unit, unit)}": {option: unit} for unit in units.split()}


def ask_with_results(
    compute: Callable[[Options], Result], options: Options, describe: Callable[[Result], str]
) -> Result:
    """`compute(options)`. Where that must ask, each reading is computed for the message."""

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
    words = []
    for name, value in flags.items():
        words.append("--" + name.replace("_", "-"))
        if value is not True:
            words.append(value if re.fullmatch(r"[\w,./-]+", value) else f'"{value}"')
    return " ".join(words)
