"""XML for QGIS and GDAL, in which users' text stays text."""

import re
from xml.etree.ElementTree import Element, tostring

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def node(tag: str, /, *content: Element | str, **attributes: object) -> Element:
    """An element with its children or its text."""
    element = Element(tag, {name: str(value) for name, value in attributes.items()})
    for part in content:
        if isinstance(part, str):
            element.text = part
        else:
            element.append(part)
    return element


def as_bytes(root: Element) -> bytes:
    r"""A document in UTF-8. A layout's legend would run [% ... %] in a label as an expression.

    >>> as_bytes(node("title", "<a\x07> [% 1 %]", of=2))
    b'<title of="2">&lt;a &gt; [ % 1 %]</title>'
    """
    return _NOT_IN_XML.sub(" ", tostring(root, "unicode")).replace("[%", "[ %").encode()
