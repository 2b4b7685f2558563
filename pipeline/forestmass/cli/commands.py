"""Each command is the public function of its options."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

import click

import forestmass
from forestmass.cli.flags import FlagCommand

# Each command's function and options. They are named here and not imported, as a run needs only its own.
COMMANDS = {
    "run": ("run", "options.commands:RunOptions"),
    "plan": ("plan", "planning.options:PlanOptions"),
    "assess": ("assess", "options.commands:AssessOptions"),
    "change": ("change", "options.commands:ChangeOptions"),
    "init": ("init", "options.commands:InitOptions"),
    "qgis": ("qgis", "options.commands:QgisOptions"),
    "check": ("check", "options.commands:CheckOptions"),
    "features": ("write_features", "options.commands:FeaturesOptions"),
    "sample": ("sample", "options.commands:SampleOptions"),
    "train": ("train", "options.commands:TrainOptions"),
    "predict": ("predict", "options.commands:PredictOptions"),
    "batch": ("batch", "options.commands:BatchOptions"),
    "study": ("study", "apps.study.options:StudyOptions"),
    "allometry fit": ("fit_allometry", "options.trees:AllometryFitOptions"),
    "allometry plots": ("plot_biomass", "options.trees:PlotBiomassOptions"),
    "timber fit": ("fit_timber", "apps.timber.options:TimberFitOptions"),
    "timber predict": ("predict_timber", "apps.timber.options:TimberPredictOptions"),
    "timber table": ("timber_table", "apps.timber.options:TimberTableOptions"),
    "heights fit": ("fit_heights", "apps.heights.options:HeightFitOptions"),
    "heights convert": ("convert_heights", "apps.heights.options:HeightConvertOptions"),
}
FAMILIES = {
    "allometry": "Tree equations from weighed trees, and plot biomass from them.",
    "timber": "Timber outturn: what share of a stand becomes each assortment.",
    "heights": "Normal heights from GNSS, by way of levelled control points.",
}


class Family(click.Group):
    """Commands that are listed in their own order, and not the alphabet's."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def options_class(command: str) -> Any:
    """The options of a command, such as "heights fit"."""
    return resolve_name(f"forestmass.{COMMANDS[command][1]}")


def add_commands(app: Family, typed: str) -> None:
    """Add the command whose name was `typed`, with its flags; or else all of them, only to be listed."""
    chosen = [command for command in COMMANDS if command.split()[0] == typed]
    families = {"": app}
    for command in chosen or COMMANDS:
        family, _, name = command.rpartition(" ")
        if family not in families:
            app.add_command(families.setdefault(family, Family(family, help=FAMILIES[family])))
        group, function = options_class(command), partial(_call, COMMANDS[command][0])
        made = FlagCommand(name, group, function) if chosen else click.Command(name)
        made.short_help = group.__doc__.partition(". ")[0].removesuffix(".") + "."
        families[family].add_command(made)


def _call(function: str, /, **given: Any) -> None:
    result = getattr(forestmass, function)(**given)
    if function == "batch" and any(row["status"] == "failed" for row in result):
        raise click.exceptions.Exit(1)
