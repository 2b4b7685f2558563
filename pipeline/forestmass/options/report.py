"""The options of the report."""

from dataclasses import dataclass
from typing import Annotated, Literal


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """How the result is shown."""

    language: Annotated[Literal["en", "zh"], "Language of the report."] = "en"
