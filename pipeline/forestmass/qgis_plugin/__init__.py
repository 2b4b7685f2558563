"""A Processing provider. `forestmass qgis` copies this folder into a QGIS profile, and adds `forms.json`.

It runs in QGIS's own Python, which may be as old as 3.9, and imports nothing else of forestmass.
"""

from typing import Any


def classFactory(iface: Any) -> Any:
    """QGIS calls this to load the plugin."""
    from .provider import Plugin

    return Plugin()
