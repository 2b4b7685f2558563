"""The groups of options that each mapping command takes. Their help lists them from the last to the first."""

from dataclasses import field
from typing import Annotated, ClassVar, Literal

from annotated_types import Interval

from forestmass.options.common import CONFIG_HELP, CommandOptions
from forestmass.options.engine import EngineOptions
from forestmass.options.estimate import DesignOptions, EstimateOptions
from forestmass.options.fit import FitOptions
from forestmass.options.ground import GridOptions, MaskOptions, ZoneOptions
from forestmass.options.imagery import ImageryOptions
from forestmass.options.lidar import LidarOptions
from forestmass.options.marks import (
    NEEDED,
    Address,
    Addresses,
    Also,
    File,
    JoinedBy,
    Mark,
    Needs,
    option_group,
    options_of,
)
from forestmass.options.plots import PlotOptions, TargetOptions, VisitOptions
from forestmass.options.predictors import PredictorOptions

Config = Annotated[File, CONFIG_HELP, Mark.PRIVATE]
PREDICTOR_KEYS = ("imagery", "dem", "layer", "class_layer", "layer_before", "layer_after", "map")
ModelFile = Annotated[File, "A model.json, or its folder.", Mark.MODEL]


@option_group
class SiteOptions(EngineOptions, MaskOptions, GridOptions, PredictorOptions, ImageryOptions, CommandOptions):
    """The rasters, and the ground that they are read on."""

    heading = "Files"
    totals_ground: ClassVar[bool] = True  # false for commands that only write out features
    needs_predictors: ClassVar[bool] = True  # false for those that can work from a boundary alone

    config: Config = None

    @property
    def has_predictors(self) -> bool:
        """Whether any raster is given to make a map from."""
        return any(getattr(self, key, None) for key in PREDICTOR_KEYS)


@option_group
class ResultOptions(EstimateOptions, ZoneOptions):
    """What is reported of a map, and how."""

    heading = "Report"

    title: Annotated[str | None, "The report's title, such as the project's name."] = None
    language: Annotated[Literal["en", "zh"], "Language of the report."] = "en"
    hide_plots: Annotated[bool, "Leave the plots off the report's maps, to keep their places secret."] = False
    map_only: Annotated[bool, "Write no uncertainty, flags, interval or report."] = False


@option_group
class RunOptions(ResultOptions, DesignOptions, FitOptions, LidarOptions, PlotOptions, SiteOptions):
    """Train on the plots, map the region and estimate its total. With no predictors, from the plots alone."""

    command = "run"
    usual = "config imagery dates dem plots plot_size design region mask zones out"
    example = "--imagery scenes --dem dem.tif --plots plots.xlsx --mask forest.tif --out out"
    needs_predictors = False
    config: Config = field(default=None, kw_only=False)
    plots: Annotated[File, "The field plots: CSV, Excel or a vector file.", Mark.TABLE] = None


@option_group
class CheckOptions(RunOptions):
    """Check all inputs of a run, in seconds."""

    command = "check"
    example = "forestmass.toml"
    out: Annotated[File, "As for run; nothing is written.", Mark.OUTPUT] = None


@option_group
class ChangeOptions(RunOptions, VisitOptions):
    """Estimate the change between two dates, from imagery, layers or the plots alone, and map it."""

    heading = "Two dates"
    command = "change"
    usual = "config imagery before after plots design region mask_before mask_after zones out"
    example = "--imagery scenes --before 2015 --after 2020 --plots plots.xlsx --mask forest.tif --out out"
    omits = ("dates", *options_of(LidarOptions))
    before: Annotated[
        Address,
        "The earlier date, for its scenes and plots: a year, or FROM/TO.",
        JoinedBy("/"),
        Needs("after"),
    ] = None
    after: Annotated[Address, "The later date, likewise.", JoinedBy("/"), Needs("before")] = None
    layer_before: Annotated[
        Addresses,
        "A layer of the earlier date, such as lidar heights, as PATH or NAME=PATH. Repeats.",
        Mark.RASTER,
    ] = field(default_factory=list)
    layer_after: Annotated[
        Addresses,
        "The same layer at the later date. They pair by NAME, or else in order. Repeats.",
        Mark.RASTER,
    ] = field(default_factory=list)
    mask_before: Annotated[
        Address, "The forest at the earlier date.", Mark.RASTER, Mark.VECTOR, Needs("mask_after")
    ] = None
    mask_after: Annotated[
        Address,
        "The forest at the later date. Forest at either date counts.",
        Mark.RASTER,
        Mark.VECTOR,
        Needs("mask_before"),
    ] = None

    @property
    def periods(self) -> dict[str, str | None]:
        """The period of each date."""
        return {"before": self.before, "after": self.after}

    @property
    def masks(self) -> list[tuple[str, str]]:
        """Each mask with its date. --mask serves both."""
        own = [(self.mask_before, "before"), (self.mask_after, "after")]
        return [(mask, date) for mask, date in [*own, (self.mask, "before"), (self.mask, "after")] if mask]


@option_group
class AssessOptions(RunOptions):
    """Check a ready-made map against the plots, and correct its total."""

    heading = "The map"
    command = "assess"
    usual = "config map map_unit map_year plots plot_size design region mask zones out"
    example = "biomass.tif --plots plots.xlsx --region county.shp --out out"
    omits = {
        *options_of(ImageryOptions),
        *options_of(PredictorOptions),
        *options_of(FitOptions),
        *options_of(LidarOptions),
        "map_only",
    } - {"catalog"}
    map: Annotated[Addresses, "The map: a raster, its tiles, or their folder.", Mark.RASTER] = field(
        kw_only=False
    )
    map_unit: Annotated[str | None, "The map's unit, where its file does not say: t/ha, kg/m2, tC/ha..."] = (
        None
    )
    map_scale: Annotated[
        float | None,
        "A factor that the map's file does not state, such as 0.1 for tenths.",
        Interval(ge=1e-12, le=1e12),
    ] = None
    map_band: Annotated[
        str | None, "The map's band or NetCDF variable, by number or name, where it has several."
    ] = None
    map_nodata: Annotated[
        str | None, "The map's fill values that it does not declare, such as 254,255; or none."
    ] = None
    map_year: Annotated[
        str | None, "The year that the map shows, or FROM/TO, where its name does not say.", JoinedBy("/")
    ] = None
    catalog: Annotated[str | None, "Where --mask stac:worldcover searches."] = None
    config: Config = None


@option_group
class FeaturesOptions(SiteOptions):
    """Write the predictors as the named bands of a GeoTIFF."""

    command = "features"
    usual = "config imagery dates dem layer region out"
    example = "--imagery scenes --dem dem.tif --out features.tif"
    totals_ground = False
    out: Annotated[File, "The GeoTIFF to write.", Mark.OUTPUT, Mark.REQUIRED] = NEEDED


@option_group
class SampleOptions(PlotOptions, SiteOptions):
    """Write the predictors at the plots."""

    command = "sample"
    usual = "config imagery dates dem layer plots plot_size out"
    example = "--imagery scenes --dem dem.tif --plots plots.xlsx --out sampled.csv"
    totals_ground = False
    out: Annotated[File, "The .csv or .xlsx file to write.", Mark.OUTPUT, Mark.REQUIRED] = NEEDED


@option_group
class TrainOptions(FitOptions, TargetOptions, CommandOptions):
    """Fit a model to any table."""

    command = "train"
    usual = "table target features out"
    example = "sampled.csv --target biomass --out model"
    table: Annotated[File, "A table with the target and the features.", Mark.TABLE, Also("plots")] = field(
        kw_only=False
    )


@option_group
class BatchOptions(ResultOptions, SiteOptions):
    """Map each scene on its own, and list them in scenes.csv. Exits with 1 if any failed."""

    command = "batch"
    usual = "config model imagery dates dem region mask zones out"
    example = "model --imagery scenes --dem dem.tif --mask forest.tif --out out"
    model: ModelFile = field(kw_only=False)
    features: Annotated[str | None, "A regressor's inputs, in order.", Mark.PYTHON_ONLY] = None
    unit: Annotated[str | None, "The unit of a regressor's predictions.", Mark.PYTHON_ONLY] = None


@option_group
class PredictOptions(BatchOptions):
    """Map a model and estimate its total, or add its predictions to a table."""

    heading = "Tables"
    command = "predict"
    example = "model --imagery scenes --dem dem.tif --mask forest.tif --out out"
    out: Annotated[File, "The folder for a map, or the file for a table.", Mark.OUTPUT, Mark.REQUIRED] = (
        NEEDED
    )
    table: Annotated[File, "A table of features, in place of rasters.", Mark.TABLE] = None
    sheet: Annotated[str | None, "The sheet of an Excel table.", Mark.PRIVATE] = None


@option_group
class InitOptions:
    """Write a short config to start from."""

    command = "init"
    usual = "folder sample"
    example = "sample --sample"
    folder: Annotated[File, "The folder to write it in.", Mark.OUTPUT] = field(kw_only=False)
    sample: Annotated[bool, "Add the synthetic sample data."] = False


@option_group
class QgisOptions:
    """Install and enable the plugin for QGIS."""

    command = "qgis"
    usual = "profile"
    example = ""
    profile: Annotated[
        File, "The folder of a QGIS user profile. Default: the one that QGIS starts with.", Mark.OUTPUT
    ] = None


MapOptions = RunOptions | BatchOptions  # of a command that publishes a map
# A config may hold the keys of any of these. A command ignores those that it does not take.
CONFIG_COMMANDS: tuple[type, ...] = (ChangeOptions, AssessOptions, RunOptions)
