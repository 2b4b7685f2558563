"""The parts of summary.json that every map has, besides its estimates."""

from collections.abc import Mapping
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from pyproj import CRS

from forestmass import __version__
from forestmass.imagery.selection import describe
from forestmass.mapping.ready_map import years_of_map
from forestmass.notices import Phrase, collected, warn
from forestmass.site import Site
from forestmass.site.grid import pixel_m

Summary = dict[str, Any]
MAX_GAP_YEARS = 2


def site_summary(site: Site, survey_years: list[float] | None) -> Summary:
    """The imagery, the time between the survey and it or a ready-made map, and the grid."""
    scenes, grid = site.stack.scenes, site.grid
    imagery = describe(scenes) if scenes else None
    return {
        "imagery": imagery,
        "survey": date_gap(imagery, survey_years, years_of_map(site.stack.layers)),
        "grid": {
            "crs": _crs_name(CRS(grid.crs)),
            "width": grid.width,
            "height": grid.height,
            "pixel_m": pixel_m(grid),
        },
    }


def _crs_name(crs: CRS) -> str:
    """Its name or, for one that was given as a PROJ string and has none, that of its projection.

    >>> _crs_name(CRS("+proj=aea +lat_1=25 +lat_2=47 +lon_0=105 +datum=WGS84"))
    'Albers Equal Area'
    """
    projection = (crs.source_crs or crs if crs.is_bound else crs).coordinate_operation
    return projection.method_name if projection and crs.name == "unknown" else crs.name


def date_gap(
    imagery: Summary | None, survey_years: list[float] | None, map_years: tuple[int, int] | None = None
) -> Summary:
    """The survey's dates, and the most years between any of them and the imagery, or a ready-made map."""
    gap, span = None, [year + 0.5 for year in map_years or ()]  # as in a survey, a year stands for its middle
    if imagery and imagery["dates"]:
        days = map(date.fromisoformat, imagery["dates"])
        span = [day.year + (day.timetuple().tm_yday - 0.5) / 365.25 for day in days]
    if span and survey_years:
        gap = max(span[0] - survey_years[0], survey_years[1] - span[1], 0)
        if gap > MAX_GAP_YEARS:
            warn("assess.survey_gap" if map_years else "result.survey_gap", years=gap)
    return {"years": survey_years, "gap_years": gap, "gap_flagged": bool(gap and gap > MAX_GAP_YEARS)}


def versions() -> dict[str, str]:
    """Of the software that decides the numbers."""
    return {
        "forestmass": __version__,
        "numpy": np.__version__,
        "gdal": rasterio.__gdal_version__,
        "pyproj": version("pyproj"),
    }


def notice_summary(public_names: Mapping[str, str]) -> Summary:
    """The run's notices so far: as English sentences, and by code. An input goes by its public name."""
    paths = (address for address in public_names if len(Path(address).parts) > 1)
    longest_first = sorted(paths, key=len, reverse=True)

    def plain(value: Any) -> Any:
        if isinstance(value, Phrase):
            return {"code": value.code, "values": {name: plain(each) for name, each in value.values.items()}}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, str | Path):
            for address in longest_first:
                value = str(value).replace(address, public_names[address])
            return str(value)
        return value.item() if isinstance(value, np.generic) else value

    notices = [{"code": notice.code, "kind": notice.kind} | plain(notice) for notice in collected()]
    sentences = {
        f"{kind}s": [as_phrase(notice).text() for notice in notices if notice["kind"] == kind]
        for kind in ("warning", "assumption")
    }
    return sentences | {"notices": notices}


def as_phrase(value: Any) -> Any:
    """A notice of the summary, or one of its values, as the phrase that it was."""
    if isinstance(value, dict):
        return Phrase(value["code"], {name: as_phrase(each) for name, each in value["values"].items()})
    return list(map(as_phrase, value)) if isinstance(value, list) else value
