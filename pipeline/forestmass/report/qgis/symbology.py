"""How QGIS draws each layer: the elements that a .qml file and a project have in common."""

from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np

from forestmass.notices import phrase
from forestmass.report.formats import tick_label
from forestmass.report.plot_list import UNUSED
from forestmass.report.qgis.markup import node
from forestmass.report.styles import NamedClasses, Ramp, Style
from forestmass.report.words import Words
from forestmass_tiles.grid import Array

_WHITE, _BLACK, _ORANGE = "255,255,255,255", "35,35,35,255", "213,94,0,255"


def raster_symbology(style: Style, extremes: tuple[float, float], words: Words) -> list[Element]:
    """For a raster's first band, whose values lie between the `extremes`."""
    if isinstance(style, NamedClasses):
        entries = (
            node("paletteEntry", value=value, color=colour, alpha=255, label=words.heading(name))
            for value, (name, colour) in style.classes.items()
        )
        renderer = node("rasterrenderer", node("colorPalette", *entries), type="paletted")
    else:
        ticks, unit = style.ticks(*extremes), words.unit(style.unit)
        labels = [f"{style.prefix}{tick_label(tick)} {unit}".strip() for tick in ticks]
        items = (
            node("item", value=tick, color=colour, alpha=255, label=label)
            for tick, colour, label in zip(ticks, style.shades(len(ticks)), labels, strict=True)
        )
        legend = node("rampLegendSettings", useContinuousLegend=0)  # a continuous one labels only its ends
        renderer = node(
            "rasterrenderer",
            node("rastershader", node("colorrampshader", *items, legend, colorRampType="INTERPOLATED")),
            type="singlebandpseudocolor",
            classificationMin=ticks[0],
            classificationMax=ticks[-1],
        )
    renderer.attrib |= {"band": "1", "opacity": "1"}
    return [node("pipe", renderer)]


def zone_symbology(ramp: Ramp, column: str, values: Array, words: Words, *, filled: bool) -> list[Element]:
    """Zones named, and coloured by the `values` in a `column`: all over, or in a band inside their edge."""
    known = values[np.isfinite(values)]
    classes = list(pairwise(ramp.ticks(known.min(initial=np.inf), known.max(initial=-np.inf))))
    field, unit = f'"{column}"', words.unit(ramp.unit)

    def symbol(colour: str) -> list[Element]:
        edge = _symbol_layer("SimpleLine", line_color=_BLACK, line_width=0.3)
        if filled:
            return [_symbol_layer("SimpleFill", color=colour, outline_style="no"), edge]
        return [_symbol_layer("SimpleLine", line_color=colour, line_width=3, draw_inside_polygon=1), edge]

    # Rules, because a graduated renderer would not draw a zone with no value.
    rules = [
        (
            f"{field} >= {low} AND {field} {'<=' if high == classes[-1][1] else '<'} {high}",
            f"{words('page.span', low=tick_label(low), high=tick_label(high))} {unit}".strip(),
            symbol(colour),
        )
        for (low, high), colour in zip(classes, ramp.shades(len(classes)), strict=True)
    ]
    if len(known) < len(values):
        rules.append(("ELSE", words("qgis.no_value"), symbol("#c8c8c8")))
    halo = node("text-buffer", bufferDraw=1, bufferSize=1, bufferSizeUnits="MM", bufferColor=_WHITE)
    text = node(
        "text-style", halo, fieldName="zone", isExpression=0, fontSize=10, fontWeight=50, textColor=_BLACK
    )
    placement = node("placement", placement=4)  # horizontal, within the part that is in view
    labels = node(
        "labeling", node("settings", text, placement, node("rendering", drawLabels=1)), type="simple"
    )
    return [_rule_renderer("fill", rules), labels]


def plot_symbology(used: Array, words: Words) -> list[Element]:
    """The plots of plots.csv, marked as on the report's map."""
    size, unused = 2.2 if len(used) < 500 else 1.2, phrase(f"reasons.{UNUSED}").text()
    dot = _symbol_layer("SimpleMarker", name="circle", color=_WHITE, outline_color=_BLACK, size=size)
    rules = [(f"\"role\" <> '{unused}'", words("figure.plot"), [dot])]
    if not used.all():
        cross = _symbol_layer(
            "SimpleMarker", name="cross_fill", angle=45, color=_ORANGE, outline_color=_WHITE, size=1.5 * size
        )
        rules.append(("ELSE", words("figure.excluded"), [cross]))
    return [_rule_renderer("marker", rules)]


def _rule_renderer(kind: str, rules: list[tuple[str, str, list[Element]]]) -> Element:
    """Each rule is a filter, its label, and the layers of its symbol."""
    listed, symbols = node("rules", key="rules"), node("symbols")
    for at, (condition, label, layers) in enumerate(rules):
        listed.append(node("rule", key=f"rule{at}", filter=condition, label=label, symbol=at))
        symbols.append(node("symbol", *layers, name=at, type=kind, alpha=1, clip_to_extent=1))
    return node("renderer-v2", listed, symbols, type="RuleRenderer")


def _symbol_layer(kind: str, **properties: object) -> Element:
    options = (node("Option", name=name, value=value, type="QString") for name, value in properties.items())
    return node("layer", node("Option", *options, type="Map"), **{"class": kind, "enabled": 1})
