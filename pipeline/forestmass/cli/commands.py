"""Each command is the public function of its options."""

from functools import partial
from typing import Any

import typer

import forestmass
from forestmass.apps.heights.options import HeightConvertOptions, HeightFitOptions
from forestmass.apps.study.options import StudyOptions
from forestmass.apps.timber.options import TimberFitOptions, TimberPredictOptions, TimberTableOptions
from forestmass.cli.flags import with_flags
from forestmass.options import commands as mapping
from forestmass.options.trees import AllometryFitOptions, PlotBiomassOptions
from forestmass.planning.options import PlanOptions

FUNCTIONS: dict[Any, str] = {
    mapping.RunOptions: "run",
    PlanOptions: "plan",
    mapping.AssessOptions: "assess",
    mapping.ChangeOptions: "change",
    mapping.InitOptions: "init",
    mapping.CheckOptions: "check",
    mapping.FeaturesOptions: "write_features",
    mapping.SampleOptions: "sample",
    mapping.TrainOptions: "train",
    mapping.PredictOptions: "predict",
    mapping.BatchOptions: "batch",
    StudyOptions: "study",
    AllometryFitOptions: "fit_allometry",
    PlotBiomassOptions: "plot_biomass",
    TimberFitOptions: "fit_timber",
    TimberPredictOptions: "predict_timber",
    TimberTableOptions: "timber_table",
    HeightFitOptions: "fit_heights",
    HeightConvertOptions: "convert_heights",
}
FAMILIES = {
    "allometry": "Tree equations from weighed trees, and plot biomass from them.",
    "timber": "Timber outturn: what share of a stand becomes each assortment.",
    "heights": "Normal heights from GNSS, by way of levelled control points.",
}


def add_commands(app: typer.Typer, typed: str) -> None:
    """Add the command whose name was `typed`, or else all: Typer takes a while over each flag."""
    groups = [group for group in FUNCTIONS if group.command.split()[0] == typed] or list(FUNCTIONS)
    families = {"": app}
    for group in groups:
        family, _, name = group.command.rpartition(" ")
        if family not in families:
            families[family] = typer.Typer(help=FAMILIES[family], no_args_is_help=True)
            app.add_typer(families[family], name=family)
        if typed in ("--help", "--version", ""):
            families[family].command(name, help=group.__doc__)(lambda: None)
        else:
            families[family].command(name)(with_flags(group, partial(_call, FUNCTIONS[group])))


def _call(function: str, /, **given: Any) -> None:
    result = getattr(forestmass, function)(**given)
    if function == "batch" and any(row["status"] == "failed" for row in result):
        raise typer.Exit(1)
