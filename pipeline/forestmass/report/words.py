"""The report's language. words.toml holds its own wording; messages_zh.toml translates that of the run."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

LANGUAGES = ("en", "zh")  # the order of the entries in words.toml
_PLACEHOLDER = re.compile(r"(%%|%[.\d]*[sdfg])")


@cache
def read_wording(name: str) -> dict[str, Any]:
    """One of the tables beside this module."""
    return tomllib.loads(files("forestmass.report").joinpath(name).read_text("utf-8"))


@cache
def _translations() -> list[tuple[re.Pattern[str], str]]:
    """A pattern for each message, and its Chinese. The longest, which fit the fewest texts, come first."""
    table = read_wording("messages_zh.toml")
    return [(_pattern(message), table[message]) for message in sorted(table, key=len, reverse=True)]


def _pattern(message: str) -> re.Pattern[str]:
    groups = {"%%": "%", "%s": "(.+?)"}
    parts = [
        groups.get(part, r"([-+.,\de]+)") if index % 2 else re.escape(part)
        for index, part in enumerate(_PLACEHOLDER.split(message))
    ]
    return re.compile("".join(parts), re.DOTALL)


@dataclass(frozen=True)
class Words:
    """Plain text in one language: whatever shows it must escape it.

    >>> Words("zh")("zones.more", shown=30, count=80)
    '共 80 个分区，此处列出前 30 个；全部分区见 zones.csv。'
    """

    language: str

    def __call__(self, key: str, **values: object) -> str:
        """The entry `section.name`, filled in."""
        section, name = key.split(".")
        entry: str = read_wording("words.toml")[section][name][LANGUAGES.index(self.language)]
        return entry.format(**values)

    def translate(self, message: str) -> str:
        """A warning or a label of the run. One that the table lacks stays in English.

        >>> Words("zh").translate("trees.csv: 3 left out: without DBH")
        'trees.csv：3 株未计入：缺少胸径'
        """
        for pattern, chinese in _translations() if self.language == "zh" else ():
            if found := pattern.fullmatch(message):
                values = found.groups()
                lists = ["、".join(map(self.translate, value.split(", "))) for value in values]
                return chinese.format(*values, t=list(map(self.translate, values)), each=lists)
        return message

    def label(self, message: str) -> str:
        """A label of the run, to stand by itself."""
        translated = self.translate(message)
        return translated[:1].upper() + translated[1:]

    def unit(self, unit: str) -> str:
        """A unit, with the hectare as this language writes it."""
        return re.sub("/ha$", "/" + self("page.hectare"), unit)

    def quantity(self, target: str) -> str:
        """What is mapped: biomass, or the user's own name for it."""
        return self("page.biomass") if target.lower() == "biomass" else target


def with_unit(label: str, unit: str) -> str:
    """A heading. Some targets have no unit, and some name it already."""
    return label if not unit or label.endswith(f"({unit})") else f"{label} ({unit})"
