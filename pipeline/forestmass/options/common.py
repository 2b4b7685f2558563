"""The options of every command."""

from typing import Annotated, ClassVar, Literal

from annotated_types import Interval

from forestmass.options.marks import NEEDED, File, Mark, option_group

CONFIG = "forestmass.toml"
CONFIG_HELP = "A TOML file whose keys are the flags. Flags win."
RecipeName = Literal["robust", "paper"]
Seed = Annotated[int, "Seed of the folds and the starting weights.", Interval(ge=0, le=2**63)]


@option_group
class CommandOptions:
    """The base of each command's options. A subclass's docstring is the command's help."""

    heading = "Files"
    command: ClassVar[str] = ""  # as it is typed, such as "heights fit"
    usual: ClassVar[str] = (
        ""  # the options that most people need, which its help and its form in QGIS show first
    )
    example: ClassVar[str] = ""  # arguments, for its help

    out: Annotated[File, "The folder to write.", Mark.FOLDER, Mark.OUTPUT, Mark.REQUIRED] = NEEDED
    overwrite: Annotated[
        bool, "Replace files that this command did not write, or that have changed.", Mark.PRIVATE
    ] = False
    encoding: Annotated[str | None, "Encoding of text files that are not UTF-8, such as gbk or cp1252."] = (
        None
    )
