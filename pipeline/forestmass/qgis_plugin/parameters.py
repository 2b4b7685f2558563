"""A form's fields as Processing parameters. None has a default, which would take the place of a config's value."""

from typing import Any

from qgis import core

_WIDGETS = f"{__package__}.widgets"  # by name, as qgis_process has no use for them
_TYPES = core.QgsProcessing.SourceType


def parameter(field: dict[str, Any]) -> Any:
    """QGIS's own widgets serve for files, tables and CRSs. Its others take no address, or cannot be left empty."""
    name, label, kind, widget = field["name"], field["label"], field["kind"], "TextWrapper"
    if kind == "switch":
        made, widget = core.QgsProcessingParameterBoolean(name, label), "ChoiceWrapper"
    elif kind == "choice":
        made = core.QgsProcessingParameterEnum(name, label, field["choices"], usesStaticStrings=True)
        widget = "ChoiceWrapper"
    elif kind == "number":
        made = core.QgsProcessingParameterNumber(name, label, core.QgsProcessingParameterNumber.Type.Double)
    elif kind == "column":
        made = core.QgsProcessingParameterField(name, label, parentLayerParameterName=field["column_of"])
    elif kind == "crs":
        made, widget = core.QgsProcessingParameterCrs(name, label), ""
    elif kind in ("file", "folder"):
        made, widget = core.QgsProcessingParameterFile(name, label), ""
        made.setBehavior(made.Behavior.Folder if kind == "folder" else made.Behavior.File)
    elif kind == "features":
        types = [_TYPES.TypeVector if "table" in field["layers"] else _TYPES.TypeVectorPolygon]
        made, widget = core.QgsProcessingParameterFeatureSource(name, label, types), ""
    elif kind == "layer" and field["repeats"]:
        made = core.QgsProcessingParameterMultipleLayers(name, label, _TYPES.TypeMapLayer)
    elif kind == "layer":
        made = core.QgsProcessingParameterMapLayer(name, label)
    else:
        made = core.QgsProcessingParameterString(name, label)
    made.setHelp(field["help"])
    made.setFlags(made.flags() | made.Flag.FlagOptional)
    if field["advanced"]:
        made.setFlags(made.flags() | made.Flag.FlagAdvanced)
    if widget:
        made.setMetadata({"widget_wrapper": {"class": f"{_WIDGETS}.{widget}", "field": field}})
    return made


def destination(out: dict[str, Any]) -> Any:
    """The parameter `out`. Where a config may name it, it starts empty, and not as a temporary one."""
    usage = {"optional": True, "createByDefault": not out["from_config"]}
    if out["is_folder"]:
        label = "Output folder" + " (if skipped, the config's or a temporary one)" * out["from_config"]
        return core.QgsProcessingParameterFolderDestination("out", label, **usage)
    formats = ";;".join(f"{suffix[1:].upper()} files (*{suffix})" for suffix in out["suffixes"])
    return core.QgsProcessingParameterFileDestination("out", "Output file", formats, **usage)
