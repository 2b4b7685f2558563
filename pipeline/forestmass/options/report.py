"""The options of the report."""

from dataclasses import dataclass
from typing import Annotated, Literal


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """How the result is shown."""

    language: Annotated[Literal["en", "zh"], "Language of the report."] = "en"
    hide_plots: Annotated[bool, "Leave the plots off the report's maps, to keep their places secret."] = False
