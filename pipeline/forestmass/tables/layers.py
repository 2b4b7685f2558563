"""Vector files as attribute columns and geometry."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from forestmass.tables.files import check_file
from forestmass.tables.sources import as_text

VECTORS = {".shp", ".zip", ".gpkg", ".geojson", ".json", ".kml", ".kmz", ".gpx", ".fgb", ".gml", ".dbf"}
MAX_FEATURES = 1_000_000


@dataclass(frozen=True)
class Layer:
    """A vector file's attributes as text, its geometry as WKB, and the CRS that it states."""

    columns: dict[str, list[str]]
    wkb: NDArray[Any] | None
    crs: str | None
    count: int


def is_vector(path: str | Path) -> bool:
    """Whether a file's name is that of a vector format."""
    return Path(path).suffix.lower() in VECTORS


def read_layer(path: Path, layer: str | None = None) -> Layer:
    """Read the only layer of a vector file, or the one named."""
    from pyogrio import raw

    check_file(path)
    meta, fids, wkb, fields = raw.read(path, layer=layer, return_fids=True)
    columns = {name: list(map(as_text, f.tolist())) for name, f in zip(meta["fields"], fields, strict=True)}
    return Layer(columns, wkb, meta["crs"], len(fids))
