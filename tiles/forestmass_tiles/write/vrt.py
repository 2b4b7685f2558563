"""A raster's description in GDAL's VRT format: its grid, bands, colours and statistics, with no pixels."""

from xml.etree.ElementTree import Element, SubElement

from pyproj import CRS

from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.write.blocks import RasterSpec, merged_moments


def empty(width: int, height: int, layer: RasterSpec) -> tuple[Element, list[Element]]:
    """A dataset of nodata, and its bands."""
    image = Element("VRTDataset", rasterXSize=str(width), rasterYSize=str(height))
    kind = "Float32" if layer.dtype == "float32" else "Byte"
    bands = [
        SubElement(image, "VRTRasterBand", dataType=kind, band=str(i + 1)) for i in range(len(layer.bands))
    ]
    for band in bands:
        SubElement(band, "NoDataValue").text = str(layer.nodata)
    return image, bands


def described(grid: Grid, layer: RasterSpec, moments: Array) -> tuple[Element, list[Element]]:
    """`empty`, with all that is known of a layer. `moments` are (part, band, moment)."""
    image, bands = empty(grid.width, grid.height, layer)
    SubElement(image, "SRS").text = CRS(grid.crs).to_wkt()
    SubElement(image, "GeoTransform").text = ",".join(repr(float(v)) for v in grid.transform.to_gdal())
    _add_metadata(image, dict(layer.tags))
    for index, (band, name) in enumerate(zip(bands, layer.bands, strict=True)):
        SubElement(band, "Description").text = name
        SubElement(band, "UnitType").text = layer.unit
        if len(moments) and moments[:, index, 0].any():
            _add_metadata(band, _statistics(merged_moments(moments)[index], grid))
        if layer.colours:
            SubElement(band, "ColorInterp").text = "Palette"
            table = SubElement(band, "ColorTable")
            for value in range(256):
                colour = layer.colours.get(value, (0, 0, 0, 0))
                SubElement(table, "Entry", {f"c{i}": str(part) for i, part in enumerate(colour, 1)})
    return image, bands


def _add_metadata(parent: Element, items: dict[str, object]) -> None:
    metadata = SubElement(parent, "Metadata")
    for key, value in items.items():
        SubElement(metadata, "MDI", key=key).text = str(value)


def _statistics(moments: Array, grid: Grid) -> dict[str, object]:
    count, total, squares, least, most = moments
    return {
        "STATISTICS_MINIMUM": least,
        "STATISTICS_MAXIMUM": most,
        "STATISTICS_MEAN": total / count,
        "STATISTICS_STDDEV": max(squares / count - (total / count) ** 2, 0) ** 0.5,
        "STATISTICS_VALID_PERCENT": 100 * count / (grid.width * grid.height),
    }
