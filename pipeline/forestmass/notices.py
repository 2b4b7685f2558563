"""What a run warns of and what it assumes. They are values, so no logging level hides them from the outputs."""

import logging
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from forestmass_tiles.errors import public

log = logging.getLogger(__name__)
LANGUAGES = ("en", "zh")  # the order of the texts in each entry of wording/


@dataclass(frozen=True)
class Phrase:
    """A text by its code, `FILE.KEY` in wording/FILE.toml. A value may be a phrase, or a list of values."""

    code: str
    values: Mapping[str, Any]

    def text(self, language: str = "en") -> str:
        """The entry in one language, filled in."""
        file, key = self.code.split(".")
        entry: str = wording(file)[key][LANGUAGES.index(language)]
        return public(entry.format(**{name: _shown(value, language) for name, value in self.values.items()}))


@dataclass(frozen=True)
class Notice(Phrase):
    """A warning or an assumption of a run."""

    kind: Literal["warning", "assumption"] = "warning"


_collected: ContextVar[list[Notice] | None] = ContextVar("notices", default=None)
_is_announced: ContextVar[bool] = ContextVar("is_announced", default=True)
_withheld: ContextVar[list[Notice] | None] = ContextVar("withheld", default=None)


def phrase(code: str, /, **values: Any) -> Phrase:
    """Words inside a notice that need translating too."""
    return Phrase(code, values)


def warn(code: str, /, **values: Any) -> None:
    """Say what casts doubt on the result."""
    tell(Notice(code, values))


def assume(code: str, /, **values: Any) -> None:
    """Say what was taken for granted because no input states it."""
    tell(Notice(code, values, "assumption"))


def tell(notice: Notice) -> None:
    """Log a notice and keep it for the outputs, once."""
    if not _is_announced.get():
        return
    if (held := _withheld.get()) is not None:
        held.append(notice)
        return
    if (notices := _collected.get()) is not None:
        if notice in notices:
            return
        notices.append(notice)
    log.log(logging.WARNING if notice.kind == "warning" else logging.INFO, "%s", notice.text())


def collected() -> list[Notice]:
    """The notices of the running command so far."""
    return list(_collected.get() or ())


@contextmanager
def collecting() -> Iterator[list[Notice]]:
    """A list that starts with the notices so far and gains those of the block, which stay out of the outer one."""
    token = _collected.set(notices := collected())
    try:
        yield notices
    finally:
        _collected.reset(token)


@contextmanager
def unannounced() -> Iterator[None]:
    """The block's notices are neither logged nor kept."""
    token = _is_announced.set(False)
    try:
        yield
    finally:
        _is_announced.reset(token)


@contextmanager
def withheld() -> Iterator[list[Notice]]:
    """The block's notices go only to this list, so that a worker can hand them to the client to `tell`."""
    token = _withheld.set(notices := list[Notice]())
    try:
        yield notices
    finally:
        _withheld.reset(token)


@cache
def wording(file: str) -> dict[str, Any]:
    """One table of wording/."""
    return tomllib.loads(files("forestmass").joinpath("wording", f"{file}.toml").read_text("utf-8"))


def _shown(value: Any, language: str) -> Any:
    if isinstance(value, list | tuple):
        return ("、" if language == "zh" else ", ").join(str(_shown(item, language)) for item in value)
    return value.text(language) if isinstance(value, Phrase) else value
