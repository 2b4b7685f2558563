"""Which trees of a list are dead."""

from forestmass.errors import InputError
from forestmass.field.trees import columns
from forestmass.notices import assume, warn
from forestmass.options.marks import split
from forestmass.tables import Table, units
from forestmass.tables.cells import is_blank, tidy
from forestmass.tables.table import quoted

STATUS = columns.role(
    "status",
    "--status",
    "tree_status statuscd state vitality condition live_dead dead is_dead alive live living is_alive is_live "
    "状态 生长状态 生长状况 存活状态 林木状态 立木类型 检尺类型 是否枯死 是否死亡 枯死 是否存活 存活",
)
# Words of a header, or of a cell.
_DEATH = r"\b(dead|died|death|snag|mort[aeo]?|mortality|muert[ao]|tot|felled|harvested)\b|死|枯|倒木|伐"
_LIFE = r"\b(a?live|living|surviv[a-z]*|viv[ao]|vivant|lebend)\b|活"
_STATE = r"status|\b(vitality|condition|fate|estado|etat|zustand)\b|状态|状况"
_OTHER_MATTERS = (
    r"\b(crown|branch|branches|top|height|ratio|prev|previous|plot|stand|site|soil)\b|枝|梢|冠|样地"
)

_LIVE = {"", "live", "alive", "living", "healthy", "l"}
_LIVE |= {"活", "活立木", "活木", "存活", "正常", "健康", "保留木", "进界木"}
_DEAD = {"dead", "snag", "standingdead", "deadstanding"}
_DEAD |= {"死", "死亡", "枯", "枯死", "枯立木", "枯死木", "枯倒木", "倒木"}
_YES, _NO = {"1", "true", "t", "yes", "y", "是"}, {"0", "false", "f", "no", "n", "否"}
_INITIALS = {"", "a", "l", "d", "m", "p"}  # alive, live, dead, missing, prior
_FIA_LIVE, _FIA_DEAD = {"1"}, {"0", "2", "3"}  # out of the sample, dead, removed


def find_dead(
    table: Table, codes: dict[str, set[str]], status: str | None, dead_values: str | None
) -> columns.Rows:
    """The dead trees. A column that looks like a status, by its header or its `codes`, is used or asked about."""
    header = _status_column(table, codes, status)
    if header is None and dead_values:
        header = table.find(STATUS)
    if header is None and status is None:
        assume("trees.all_live", file=table.path.name)
    dead = _read_dead(table, header, dead_values)
    for other in codes if status is None else ():
        if other != header and not _DEAD.isdisjoint(map(_code, codes[other])):
            table.refuse(
                other,
                _rows_with(table, other, _DEAD) & ~dead,
                f"marks a tree that column '{header}' does not give as dead. Choose the column with --status.",
            )
    return dead


def _status_column(table: Table, codes: dict[str, set[str]], chosen: str | None) -> str | None:
    if chosen is not None:
        return columns.find_optional(table, STATUS, chosen)
    found = table.candidates(STATUS) or [
        header for header, cells in codes.items() if _is_named_so(header, cells) or _holds_states(cells)
    ]
    if len(found) > 1:
        raise InputError(
            f"{table.path}: the columns {quoted(found)} could each tell live trees from dead. Choose one with "
            "--status, or set --status none if every tree is live."
        )
    return found[0] if found else None


def _is_named_so(header: str, cells: set[str]) -> bool:
    named = columns.header_says(header, f"{_DEATH}|{_LIFE}|{_STATE}")
    measured = units.split_header(header).unit is not None or columns.header_says(header, _OTHER_MATTERS)
    return named and not measured and len(cells) <= 30 and not all(map(is_blank, cells))


def _holds_states(cells: set[str]) -> bool:
    texts = [cell for cell in cells if columns.number_in(cell) is None]
    initials = len(texts) == len(cells) and {"d"} < set(map(_code, texts)) - {""} <= _INITIALS
    return initials or any(
        columns.header_says(text, _DEATH) and not columns.header_says(text, _OTHER_MATTERS) for text in texts
    )


def _read_dead(table: Table, header: str | None, dead_values: str | None) -> columns.Rows:
    labels = columns.read_labels(table, header)
    codes = list(map(_code, labels.names))
    live, dead = _LIVE, _DEAD
    if dead_values:
        live, dead = (
            set(codes) - _DEAD,
            {"" if code == "blank" else _code(code) for code in split(dead_values)},
        )
        if dead.isdisjoint(codes) and len(codes) > 1:
            warn("trees.no_such_status", file=table.path.name, column=header, codes=dead_values)
    elif header and units.key(header) == "statuscd" and set(codes) <= _FIA_LIVE | _FIA_DEAD:
        assume("trees.fia_status", file=table.path.name, column=header)
        live, dead = _FIA_LIVE, _FIA_DEAD
    elif header and not columns.header_says(header, f"{_STATE}|\\b(not|non|code|cd)\\b"):
        asks = [columns.header_says(header, words) for words in (_DEATH, _LIFE)]
        if asks == [True, False]:
            live, dead = _LIVE | _NO, _DEAD | _YES
        elif asks == [False, True]:
            live, dead = _LIVE | _YES, _DEAD | _NO
            if _NO.isdisjoint(codes) and not _YES.isdisjoint(codes):  # only the living may have been ticked
                live = live - {""}
    if unknown := [
        name or "blank" for name, code in zip(labels.names, codes, strict=True) if code not in live | dead
    ]:
        raise InputError(
            f"{table.path}: column '{header}' holds {quoted(unknown)}, which could mean live or dead. "
            "List all the codes of dead trees in --dead-values, or set --status none if every tree is live."
        )
    return labels.rows_where([code in dead for code in codes])


def _rows_with(table: Table, header: str, codes: set[str]) -> columns.Rows:
    labels = columns.as_labels(table.text(header))
    return labels.rows_where([_code(name) in codes for name in labels.names])


def _code(text: str) -> str:
    """A code's plain spelling: 2.0 and 02 are 2, and a mark such as + stays itself."""
    number = columns.number_in(text)
    return (units.key(text) or tidy(text)) if number is None else f"{number:g}"
