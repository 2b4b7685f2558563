"""The style that QGIS applies to the map when it opens."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

RAMP = ("#f7f4d0", "#c2dd8a", "#6fb865", "#23804a", "#0a4030")


def write_style(path: Path, low: float, high: float, unit: str) -> None:
    """A colour ramp between two values."""
    root = Element("qgis", version="3.28", styleCategories="Symbology")
    limits = {"classificationMin": f"{low:.6g}", "classificationMax": f"{high:.6g}"}
    renderer = SubElement(
        SubElement(root, "pipe"),
        "rasterrenderer",
        limits,
        type="singlebandpseudocolor",
        band="1",
        opacity="1",
    )
    shader = SubElement(
        SubElement(renderer, "rastershader"), "colorrampshader", colorRampType="INTERPOLATED", clip="0"
    )
    for index, colour in enumerate(RAMP):
        value = low + (high - low) * index / (len(RAMP) - 1)
        SubElement(
            shader, "item", value=f"{value:.6g}", color=colour, alpha="255", label=f"{value:.4g} {unit}"
        )
    ElementTree(root).write(path, "utf-8", xml_declaration=True)
