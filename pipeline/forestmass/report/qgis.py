"""The styles that QGIS applies to the rasters when it opens them."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from forestmass.report.styles import NamedClasses, Style
from forestmass.report.words import Words


def write_style(path: Path, style: Style, extremes: tuple[float, float], words: Words) -> None:
    """A .qml file for a raster's first band, whose values lie between the `extremes`."""
    root = Element("qgis", version="3.28", styleCategories="Symbology")
    renderer = SubElement(SubElement(root, "pipe"), "rasterrenderer", band="1", opacity="1")
    if isinstance(style, NamedClasses):
        renderer.set("type", "paletted")
        palette = SubElement(renderer, "colorPalette")
        for value, (name, colour) in style.classes.items():
            _entry(palette, "paletteEntry", value, colour, words.heading(name))
    else:
        low, high = style.limits(*extremes)
        renderer.attrib |= {
            "type": "singlebandpseudocolor",
            "classificationMin": f"{low:.6g}",
            "classificationMax": f"{high:.6g}",
        }
        shader = SubElement(
            SubElement(renderer, "rastershader"), "colorrampshader", colorRampType="INTERPOLATED", clip="0"
        )
        for value, colour in zip(np.linspace(low, high, len(style.colours)), style.colours, strict=True):
            _entry(
                shader, "item", value, colour, f"{style.prefix}{value:z,.5g} {words.unit(style.unit)}".strip()
            )
    ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _entry(parent: Element, tag: str, value: float, colour: str, label: str) -> None:
    SubElement(parent, tag, value=f"{value:.6g}", color=colour, alpha="255", label=label)
