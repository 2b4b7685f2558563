"""Which trees of a list are dead."""

import re

from forestmass.errors import InputError
from forestmass.field.trees import tree_columns as columns
from forestmass.tables import Table, units
from forestmass.tables.cells import tidy
from forestmass.tables.table import quoted

_ASKS_DEAD = columns.role("dead", "--status", "is_dead 是否枯死 是否死亡 枯死")
_ASKS_LIVE = columns.role("alive", "--status", "live living is_alive is_live 是否存活 存活")
STATUS = columns.role(
    "status",
    "--status",
    "tree_status statuscd state vitality condition live_dead 状态 生长状态 生长状况 存活状态 林木状态 "
    "立木类型 检尺类型 "
    + " ".join(name for asks in (_ASKS_DEAD, _ASKS_LIVE) for name in (asks.name, *asks.synonyms)),
)
_LIVE = {
    "",
    "live",
    "alive",
    "living",
    "healthy",
    "l",
    "活",
    "活立木",
    "活木",
    "存活",
    "正常",
    "健康",
    "保留木",
    "进界木",
}
_DEAD = {
    "dead",
    "snag",
    "standingdead",
    "deadstanding",
    "死",
    "死亡",
    "枯",
    "枯死",
    "枯立木",
    "枯死木",
    "枯倒木",
    "倒木",
}
_YES, _NO = {"1", "true", "t", "yes", "y", "是"}, {"0", "false", "f", "no", "n", "否"}


def find_dead(table: Table, status: str | None, dead_values: str | None) -> columns.Rows:
    """The dead trees. Codes that are not plain words must be explained by `dead_values`."""
    header = table.find(STATUS, status) if dead_values else columns.find_optional(table, STATUS, status)
    labels = columns.read_labels(table, header)
    codes = list(map(_code, labels.names))
    live, dead = _LIVE, _DEAD
    if dead_values:
        dead = set(map(_code, re.split("[,，]", dead_values))) - {""}
        live = set(codes) - _DEAD
    elif header and _ASKS_DEAD.matches(header):
        live, dead = _LIVE | _NO, _DEAD | _YES
    elif header and _ASKS_LIVE.matches(header):
        live, dead = _LIVE | _YES, _DEAD | _NO
    if unknown := [name for name, code in zip(labels.names, codes, strict=True) if code not in live | dead]:
        raise InputError(
            f"{table.path}: column '{header}' holds {quoted(unknown)}, which could mean live or dead. "
            "List all the codes of dead trees in --dead-values, or set --status none if every tree is live."
        )
    return labels.rows_where([code in dead for code in codes])


def _code(text: str) -> str:
    """A code's plain spelling: 2.0 and 02 are 2, and a mark such as + stays itself."""
    number = columns.number_in(text)
    return (units.key(text) or tidy(text)) if number is None else f"{number:g}"
