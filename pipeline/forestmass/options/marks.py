"""How an option is declared. A field of a group is at once a flag, a config key and a keyword:

offset: Annotated[float | None, "Its help.", Interval(ge=-1, le=1), Needs("scale")] = None
"""

from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, field, fields
from enum import Enum, auto
from inspect import get_annotations
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, dataclass_transform, get_args, get_origin

T = TypeVar("T")
NEEDED: Any = None  # the default of an option that a flag or the config must give; it goes with Mark.REQUIRED
USUAL = "Most used"  # the heading of a command's usual options

if TYPE_CHECKING:  # callers give text, a path or a list of them, and validation makes them all alike
    File: TypeAlias = Any
    Address: TypeAlias = Any
    Addresses: TypeAlias = Any
    Texts: TypeAlias = Any
else:
    File, Address, Addresses, Texts = Path | None, str | None, list[str], list[str]


class Mark(Enum):
    """What is special about an option."""

    RASTER = auto()
    VECTOR = auto()
    TABLE = auto()  # with or without shapes
    FOLDER = auto()
    CRS = auto()
    ADDRESS = auto()  # follows from RASTER: text that is a path or a URL, which Path would break
    REQUIRED = auto()
    OUTPUT = auto()  # a path that is written, not read
    IN_MEMORY = auto()  # follows from VECTOR or TABLE: in Python, it may be a DataFrame or a Shapely geometry
    MODEL = auto()  # in Python, it may be a fitted regressor
    PYTHON_ONLY = auto()  # no flag and no config key
    NOT_FROM_CONFIG = auto()  # the config key of this name means something else, for other commands
    PRIVATE = auto()  # never recorded in the outputs


_IMPLIED = {Mark.RASTER: Mark.ADDRESS, Mark.VECTOR: Mark.IN_MEMORY, Mark.TABLE: Mark.IN_MEMORY}


class ColumnOf(str):
    """The option whose table has the column that this one names."""


class SheetOf(str):
    """The option whose file has the sheet or layer that this one names."""


class Also(str):
    """How other commands spell this input. It is taken as a flag here too."""


@dataclass(frozen=True)
class Needs:
    """The other option without which this one has no meaning."""

    other: str


@dataclass(frozen=True)
class PathIf:
    """Text that is a path if it passes this test, as seen from a folder; and otherwise a name, a value or a formula."""

    test: Callable[[str, Path], bool]


@dataclass(frozen=True)
class JoinedBy:
    """What joins the items of a list that is given for this text, in place of a comma."""

    separator: str


@dataclass(frozen=True)
class Option:
    """One declared field."""

    name: str
    kind: Any
    help: str
    marks: tuple[Any, ...]
    default: Any
    positional: bool

    @property
    def repeats(self) -> bool:
        """Whether it takes several values."""
        return get_origin(self.kind) is list

    @property
    def is_path(self) -> bool:
        """Whether it takes a local path, and nothing else."""
        return bool(self.kind == Path | None)

    @property
    def is_number(self) -> bool:
        """Whether it takes a number, whole or not."""
        return self.kind in (int, float, int | None, float | None)

    @property
    def separator(self) -> str:
        """What joins the items of a list that is given for its text."""
        return (self.mark(JoinedBy) or JoinedBy(",")).separator

    @property
    def choices(self) -> tuple[str, ...]:
        """Its only values, if it is a choice."""
        kinds = (self.kind, *get_args(self.kind))
        return next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), ())

    @property
    def explanation(self) -> str:
        """Its help, with its default."""
        has_default = isinstance(self.default, str | int | float) and self.default is not False
        return self.help + f" Default: {self.default}." * has_default

    def mark(self, kind: type[T]) -> T | None:
        """Its mark of this class, if it has one."""
        return next((mark for mark in self.marks if isinstance(mark, kind)), None)

    def is_address(self, text: str, folder: Path = Path()) -> bool:
        """Whether this text of the option is a path or a URL."""
        tests = (mark.test(text, folder) for mark in self.marks if isinstance(mark, PathIf))
        return Mark.ADDRESS in self.marks or any(tests)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
def option_group(cls: type[T]) -> type[T]:
    """A frozen dataclass of keywords. Compiling each one's own methods, for 100 fields, would slow the start."""
    for method in (_init, _eq, _repr):
        setattr(cls, f"_{method.__name__}__", method)
    return dataclass(frozen=True, kw_only=True, init=False, eq=False, repr=False)(cls)


def _init(self: Any, **values: Any) -> None:
    defaults = {each.name: _default(each) for each in fields(self)}
    vars(self).update(defaults | values)
    if wrong := [name for name, value in vars(self).items() if value is MISSING or name not in defaults]:
        raise TypeError(f"{type(self).__name__}: missing or unknown: {', '.join(wrong)}")


def _eq(self: Any, other: Any) -> bool:
    return type(self) is type(other) and vars(self) == vars(other)


def _repr(self: Any) -> str:
    return f"{type(self).__name__}(**{vars(self)})"


def _default(declared: Field[Any]) -> Any:
    return declared.default_factory() if callable(declared.default_factory) else declared.default


def options_of(group: Any) -> dict[str, Option]:
    """The options of a group or of a command, by name, without the inherited ones that it `omits`."""
    found = {}
    for each in fields(group):
        if each.name in getattr(group, "omits", ()):
            continue
        kind, text, *marks = get_args(each.type)
        marks += [implied for mark, implied in _IMPLIED.items() if mark in marks]
        found[each.name] = Option(each.name, kind, text, tuple(marks), _default(each), not each.kw_only)
    return found


def by_heading(group: Any) -> dict[str, list[Option]]:
    """A command's flags: first its `usual` ones, then the rest under the `heading` of the group that declares them."""
    known = {name: each for name, each in options_of(group).items() if Mark.PYTHON_ONLY not in each.marks}
    sections = {USUAL: [known.pop(name) for name in group.usual.split()]}
    for base in reversed(group.__mro__):
        for name in filter(known.__contains__, get_annotations(base)):
            sections.setdefault(base.heading, []).append(known.pop(name))
    return sections


def flag(key: str) -> str:
    """A key as it is typed on the command line."""
    return "--" + key.replace("_", "-")


def split(names: str | None) -> list[str]:
    """The items of a comma-separated option, typed with either alphabet's comma.

    >>> split("nir, red，swir1")
    ['nir', 'red', 'swir1']
    """
    return [name.strip() for name in (names or "").replace("，", ",").split(",") if name.strip()]
