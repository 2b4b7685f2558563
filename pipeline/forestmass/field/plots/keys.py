"""The columns that say which plot a row is, and which cluster it belongs to."""

import logging
import re
from collections import Counter

from forestmass.options.marks import split
from forestmass.tables import Role, Table
from forestmass.tables.headers import BARE_IDS, BARE_NAMES, PLOT_NAMES, PLOT_NUMBERS, POINT_IDS

log = logging.getLogger(__name__)


# In order of preference: a sheet often has a running number beside the plot's own id.
_IDS = [
    Role.of("plot id", "--plot-id", names)
    for names in (
        f"{PLOT_NUMBERS} 样方编号 样地id",
        f"{PLOT_NAMES} 样方 样点号 样点编号",
        f"{BARE_IDS} {POINT_IDS} stand_id site_id sample_id",
        BARE_NAMES,
    )
]
CLUSTER = Role.of("cluster", "--cluster", "cluster_id cluster_no 群号 样地群 群团号")
_SUBPLOT = Role.of(
    "subplot", "--plot-id", "subplot_id subplot_no subplot_number subp 子样地 子样地号 小样方号"
)
# Places within which plots may be numbered, largest first, by the endings that their headers may have.
_PLACES = {
    "id no number code cd name": "state province region district county forest reserve location locality site "
    "estate compartment stand block tract transect line",
    "号 编号 名 名称 代码": "省 县 乡镇 乡 村 林场 地点 站点 样区 林班 小班 样带 样线",
}
ID_ENDING = re.compile(f"({'|'.join(' '.join(_PLACES).split())})$")
_SITES = [
    Role(place, "--plot-id", tuple(place + ending for ending in endings.split()))
    for endings, places in _PLACES.items()
    for place in places.split()
]


def site_columns(table: Table) -> list[str]:
    """The headers of places within which plots may be numbered, the largest first."""
    return [header for role in _SITES for header in table.candidates(role)]


def _is_none(flag: str | None) -> bool:
    return flag is not None and flag.strip().lower() == "none"


def cluster_column(table: Table, chosen: str | None) -> str | None:
    """The header of the clusters, if there is one that is to be used."""
    return None if _is_none(chosen) else table.find(CLUSTER, chosen, required=False)


def read_clusters(table: Table, chosen: str | None) -> list[str] | None:
    """Each row's cluster, if the table has such a column."""
    if (header := cluster_column(table, chosen)) is None:
        return None
    clusters = table.labels(header)
    table.refuse(header, [not cluster for cluster in clusters], "is empty. Give every plot its cluster.")
    return clusters


def read_key(
    table: Table, chosen: str | None, cluster: str | None, *, repeats: bool = False, quiet: bool = False
) -> tuple[tuple[str, ...], list[str]]:
    """The columns that tell plots apart, and each row's id: their cells, joined by "-".

    Where plot numbers start again in each cluster or site, that column is part of the key. With no column
    of ids, the key is empty and an id is the row's number. `repeats` allows an id on several rows, and
    `quiet` logs and refuses nothing.
    """
    clusters = table.candidates(CLUSTER) if cluster is None or _is_none(cluster) else [table.column(cluster)]
    key = named_columns(table, chosen) if chosen is not None else _id_column(table, clusters, quiet=quiet)
    if not key:
        return (), [str(table.row_number(index)) for index in range(len(table))]
    own, sites = key[-1], site_columns(table)
    subplots = table.candidates(_SUBPLOT)
    ids = _joined(table, key, own)
    for header in (header for header in (*clusters, *sites, *subplots) if header not in key):
        if len(set(ids)) == len(ids):
            break
        longer = [*key, header] if header in subplots else [*key[:-1], header, own]
        if all(table.text(header)) and len(set(more := _joined(table, longer, own))) > len(set(ids)):
            key, ids = longer, more
    if quiet:
        return tuple(key), ids
    log.info("%s: the plot id is column %s", table.path.name, " with ".join(f"'{header}'" for header in key))
    counts = Counter(ids)
    table.refuse(
        own,
        [counts[name] > 1 and not repeats for name in ids],
        "is a repeated plot id. If the rows are visits to one plot, keep one of them. If they are different "
        "plots, set --plot-id to the columns that tell them apart, as in site,plot.",
    )
    return tuple(key), ids


def named_columns(table: Table, chosen: str) -> list[str]:
    """The headers that a flag such as `--plot-id site,plot` names."""
    return [chosen] if chosen in table.headers else [table.column(name) for name in split(chosen)]


def _id_column(table: Table, taken: list[str], *, quiet: bool) -> list[str]:
    for role in _IDS:
        if found := [header for header in table.candidates(role) if header not in taken]:
            if len(found) == 1:
                return found
            return [] if quiet else [table.find(role)]
    return []


def _joined(table: Table, key: list[str], own: str) -> list[str]:
    rows = zip(table.text(own), *map(table.labels, key), strict=True)
    return [
        "-".join(cells) if name else f"row {table.row_number(index)}"
        for index, (name, *cells) in enumerate(rows)
    ]
