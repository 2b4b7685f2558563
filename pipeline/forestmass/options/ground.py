"""The options of the ground: its region, grid, mask and zones."""

from typing import Annotated

from annotated_types import Interval

from forestmass.options.marks import Address, ColumnOf, File, Mark, Needs, option_group


@option_group
class GridOptions:
    """The region, and the grid that spans it."""

    heading = "Region and grid"

    region: Annotated[File, "The boundary. Without it, the region is the scenes' footprint.", Mark.VECTOR] = (
        None
    )
    region_crs: Annotated[
        str | None, "CRS of the boundary, where its file has none.", Mark.CRS, Needs("region")
    ] = None
    crs: Annotated[str | None, "CRS of the outputs. Default: that of the main scene.", Mark.CRS] = None
    resolution: Annotated[
        float | None, "Pixel size of the outputs, in the units of their CRS.", Interval(ge=1e-9, le=1e6)
    ] = None
    datum_shift: Annotated[
        str | None, "For Xian 1980 or Beijing 1954: dx,dy,dz[,rx,ry,rz,ppm] to WGS 84, or none."
    ] = None


@option_group
class MaskOptions:
    """Which ground is forest."""

    heading = "Forest mask"

    mask: Annotated[Address, "The forest: a raster or polygons.", Mark.RASTER, Mark.VECTOR] = None
    all_land: Annotated[bool, "Map without a mask: the plots stand for all land in the region."] = False
    mask_values: Annotated[str | None, "The mask's classes that are forest, such as 1,2.", Needs("mask")] = (
        None
    )
    mask_field: Annotated[
        str | None, "The column of classes in a polygon mask.", ColumnOf("mask"), Needs("mask")
    ] = None
    mask_crs: Annotated[str | None, "CRS of a polygon mask, where its file has none.", Mark.CRS] = None

    @property
    def masks(self) -> list[tuple[str, str]]:
        """The address of each mask, with its date."""
        return [(self.mask, "")] if self.mask else []


@option_group
class ZoneOptions:
    """The parts of the region that are reported on."""

    heading = "Zones"

    zones: Annotated[
        Address,
        "Polygons, or a raster of classes, to report on: counties or compartments.",
        Mark.RASTER,
        Mark.VECTOR,
    ] = None
    zone_field: Annotated[
        str | None, "The column that names the zones.", ColumnOf("zones"), Needs("zones")
    ] = None
    zones_crs: Annotated[str | None, "CRS of the zones, where their file has none.", Mark.CRS] = None
