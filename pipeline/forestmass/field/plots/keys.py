"""The columns that say which plot a row is, and which cluster it belongs to."""

import logging
from collections import Counter

from forestmass.options.marks import split
from forestmass.tables import Role, Table

log = logging.getLogger(__name__)


def _role(name: str, flag: str, synonyms: str) -> Role:
    return Role(name, flag, tuple(synonyms.split()))


# In order of preference: a sheet often has a running number beside the plot's own.
_IDS = tuple(
    _role("plot id", "--plot-id", names)
    for names in (
        "plot_no plot_number plot_code plt_cn 样地号 样地编号 样方号 样方编号 标准地号 样地id",
        "plot plot_name 样地 样方 样地名称 样点号 样点编号",
        "id stand_id site_id sample_id point_id 编号 点号",
        "name 名称",
    )
)
CLUSTER = _role("cluster", "--cluster", "cluster_id cluster_no 群号 样地群 群团号")
_PLACES = (
    "state province region district county forest reserve location locality site estate compartment "
    "stand block tract transect line"
)
_SITES = (
    *(
        _role(
            place, "--plot-id", " ".join(place + end for end in ("id", "no", "number", "code", "cd", "name"))
        )
        for place in _PLACES.split()
    ),
    *(
        _role(place, "--plot-id", " ".join(place + end for end in ("号", "编号", "名", "名称", "代码")))
        for place in (
            "省",
            "县",
            "乡镇",
            "乡",
            "村",
            "林场",
            "地点",
            "站点",
            "样区",
            "林班",
            "小班",
            "样带",
            "样线",
        )
    ),
)
SUBPLOT = _role("subplot", "--plot-id", "subplot_id subplot_no subplot_number subp 子样地 子样地号 小样方号")


def site_columns(table: Table) -> list[str]:
    """The headers of places within which plots may be numbered, the largest first."""
    return [header for role in _SITES for header in table.candidates(role)]


def no_clusters(chosen: str | None) -> bool:
    """Whether `--cluster none` was given."""
    return chosen is not None and chosen.strip().lower() == "none"


def cluster_column(table: Table, chosen: str | None) -> str | None:
    """The header of the clusters, if there is one that is to be used."""
    return None if no_clusters(chosen) else table.find(CLUSTER, chosen, required=False)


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
    of ids, the key is empty and an id is the row's number. A `quiet` look prints and asks nothing.
    """
    clusters = (
        table.candidates(CLUSTER) if cluster is None or no_clusters(cluster) else [table.column(cluster)]
    )
    key = _named(table, chosen) if chosen is not None else _id_column(table, clusters, quiet=quiet)
    if not key:
        return (), [str(table.row_number(index)) for index in range(len(table))]
    own, sites = key[-1], site_columns(table)
    subplots = table.candidates(SUBPLOT)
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


def _named(table: Table, chosen: str) -> list[str]:
    return [chosen] if chosen in table.headers else [table.column(name) for name in split(chosen)]


def _id_column(table: Table, taken: list[str], *, quiet: bool) -> list[str]:
    for role in _IDS:
        if found := [header for header in table.candidates(role) if header not in taken]:
            return found if len(found) == 1 else [] if quiet else [table.find(role)]
    return []


def _joined(table: Table, key: list[str], own: str) -> list[str]:
    rows = zip(table.text(own), *map(table.labels, key), strict=True)
    return [
        "-".join(cells) if name else f"row {table.row_number(index)}"
        for index, (name, *cells) in enumerate(rows)
    ]
