"""Every option of the mapping commands. A field is a flag, a config key and a keyword argument.

Nothing heavy is imported here: `--help` reads this module.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from forestmass.options.trees import TreeOptions

CONFIG = "forestmass.toml"
ADDRESS = "address"  # marks text that is a path or a URL, where Path would break the URL
Recipe = Literal["robust", "paper"]
Design = Literal["purposive", "random", "systematic", "stratified"]


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """The rasters that give the predictors, and the grid."""

    imagery: Annotated[
        list[str],
        "A scene folder, a folder of scenes, a tar bundle or a multi-band raster. Repeats.",
        ADDRESS,
    ] = field(default_factory=list)
    dem: Annotated[list[str], "Elevation in metres: a file or a folder of tiles. Repeats.", ADDRESS] = field(
        default_factory=list
    )
    layer: Annotated[list[str], "A raster of more predictors, as PATH or NAME=PATH. Repeats.", ADDRESS] = (
        field(default_factory=list)
    )
    region: Annotated[Path | None, "The boundary. Without it, the region is the scenes' footprint."] = None
    region_crs: Annotated[str | None, "CRS of the boundary, where its file has none."] = None
    bands: Annotated[str | None, "A stack's bands in order, such as blue,green,red,nir,swir1,swir2."] = None
    scale: Annotated[float | None, "A stack's reflectance = value x scale + offset."] = None
    offset: Annotated[float | None, "See --scale."] = None
    reflectance: Annotated[
        Literal["surface", "toa"] | None, "What a stack holds, where its band names do not say."
    ] = None
    dates: Annotated[str | None, "Use only scenes of these dates, as 2015-01-01/2015-03-31."] = None
    topographic_correction: Annotated[bool, "Take terrain shading out of the imagery (SCS+C)."] = False
    sun_elevation: Annotated[float | None, "Degrees, for correcting imagery that has no MTL."] = None
    sun_azimuth: Annotated[float | None, "Degrees from north, for correcting imagery that has no MTL."] = None
    dem_nodata: Annotated[
        float | None, "The DEM's fill value, where it declares none; nan if it has none."
    ] = None
    dem_unit: Annotated[Literal["m", "ft"] | None, "Unit of the DEM's elevations. Default: metres."] = None
    extra: Annotated[str | None, "More predictors, from slavi, plan_curvature, profile_curvature."] = None
    crs: Annotated[str | None, "CRS of the outputs. Default: that of the main scene."] = None
    resolution: Annotated[float | None, "Pixel size of the outputs, in the units of their CRS."] = None
    datum_shift: Annotated[
        str | None, "For Xian 1980 or Beijing 1954: dx,dy,dz[,rx,ry,rz,ppm] to WGS 84, or none."
    ] = None


@dataclass(frozen=True, kw_only=True)
class MaskOptions:
    """Which ground is forest."""

    mask: Annotated[str | None, "The forest: a raster or polygons.", ADDRESS] = None
    all_land: Annotated[bool, "Map without a mask: the plots stand for all land in the region."] = False
    mask_values: Annotated[str | None, "The mask's classes that are forest, such as 1,2."] = None
    mask_field: Annotated[str | None, "The column of classes in a polygon mask."] = None
    mask_crs: Annotated[str | None, "CRS of a polygon mask, where its file has none."] = None


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """What is reported."""

    zones: Annotated[Path | None, "Polygons to report on, such as counties or compartments."] = None
    zone_field: Annotated[str | None, "The column that names the zones."] = None
    zones_crs: Annotated[str | None, "CRS of the zones, where their file has none."] = None
    map_only: Annotated[bool, "Write no uncertainty, flags, interval or report."] = False
    language: Annotated[Literal["en", "zh"], "Language of the report."] = "en"
    carbon_fraction: Annotated[float, "Carbon in dry biomass."] = 0.47


@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    """The measured values."""

    target: Annotated[str | None, "The column to map. Biomass is found unasked."] = None
    unit: Annotated[str | None, "Unit of the target, where its header does not say: t/ha, kg/ha, m..."] = None
    cluster: Annotated[str | None, "The column that groups subplots into clusters."] = None
    sheet: Annotated[str | None, "The sheet of an Excel file of plots."] = None


@dataclass(frozen=True, kw_only=True)
class PlotOptions(TreeOptions, TargetOptions):
    """The field plots."""

    plots: Annotated[Path | None, "The field plots: CSV, Excel or a vector file."] = None
    easting: Annotated[str | None, "The column of eastings or longitudes."] = None
    northing: Annotated[str | None, "The column of northings or latitudes."] = None
    plots_crs: Annotated[str | None, "CRS of the plots. Longitude and latitude need none."] = None
    plot_size: Annotated[str | None, "Metres east-west x north-south, as 20x30. Default: one pixel."] = None
    plot_id: Annotated[str | None, "The column of plot ids."] = None
    survey_date: Annotated[str | None, "The column of survey dates or years."] = None
    trees: Annotated[Path | None, "A tree list or stand means, in place of a biomass column."] = None
    equation: Annotated[
        str | None, "For --trees: a fitted equation, a table of weighed trees, or m=..,n=..,r=..", ADDRESS
    ] = None


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The model."""

    features: Annotated[str | None, "The predictors to use, such as nir,swir1,elevation. Default: all."] = (
        None
    )
    recipe: Annotated[Recipe, "The regularised ensemble, or the Pu'er study as written."] = "robust"
    seed: Annotated[int, "Seed of the folds and the starting weights."] = 0


@dataclass(frozen=True, kw_only=True)
class DesignOptions:
    """How the plots were placed."""

    design: Annotated[Design, "How the plots were placed."] = "purposive"
    strata: Annotated[str | None, "The strata of a stratified design: a raster or polygons.", ADDRESS] = None
    stratum_field: Annotated[str | None, "The column that names the strata."] = None
    strata_crs: Annotated[str | None, "CRS of polygon strata, where their file has none."] = None


@dataclass(frozen=True, kw_only=True)
class EngineOptions:
    """How the tiles run. None of these changes a result."""

    workers: Annotated[int | None, "Threads. Default: all cores."] = None
    scheduler: Annotated[str, "The address of a dask scheduler, or threads."] = "threads"
    tile_size: Annotated[int, "Pixels along a tile, rounded up to a size that GeoTIFF allows."] = 512


@dataclass(frozen=True, kw_only=True)
class Settings(
    EngineOptions, OutputOptions, DesignOptions, FitOptions, PlotOptions, MaskOptions, SourceOptions
):
    """All options."""

    out: Annotated[Path | None, "Where to write."] = None


def split(names: str | None) -> list[str]:
    """The items of a comma-separated option, typed with either alphabet's comma.

    >>> split("nir, red，swir1")
    ['nir', 'red', 'swir1']
    """
    return [name.strip() for name in (names or "").replace("，", ",").split(",") if name.strip()]
