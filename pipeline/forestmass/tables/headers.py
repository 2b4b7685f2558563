"""What headers mean: the roles of columns, and the names of ids and heights that several readers share."""

import re
from dataclasses import dataclass
from typing import Self

from forestmass.tables import units


@dataclass(frozen=True)
class Role:
    """What a column is for: its name in messages, the flag that names it, and the headers that mean it.

    Synonyms match whatever their case, spaces, punctuation and unit. Where several columns match,
    one whose unit is of `kind` ("length", "mass per area", …: see `units`) wins over those of other kinds.
    """

    name: str
    flag: str
    synonyms: tuple[str, ...]
    kind: str | None = None

    @classmethod
    def of(cls, name: str, flag: str, synonyms: str, kind: str | None = None) -> Self:
        """A role whose synonyms are separated by spaces."""
        return cls(name, flag, tuple(synonyms.split()), kind)

    def matches(self, header: str) -> bool:
        """Whether `header` is one of this role's names."""
        header = units.REPEAT_SUFFIX.sub("", header)
        spellings = {units.key(header), units.split_header(header).name}
        return not spellings.isdisjoint(map(units.key, (self.name, *self.synonyms)))


# The headers of ids, by what they identify. A reader takes the kinds that suit its table: in a tree list, say,
# a bare "id" is the tree's and a quadrat (样方) is a part of the plot.
PLOT_NUMBERS = "plot_no plot_number plot_code plt_cn 样地号 样地编号 样方号 标准地号"
PLOT_NAMES = "plot plot_name 样地 样地名称"
POINT_IDS = "point_id 点号"
BARE_IDS = "id 编号"
BARE_NAMES = "name 名称"

# Finds the column of heights among others, so it takes no "crown_height". `is_height` accepts all of these.
TREE_HEIGHT = Role.of(
    "tree height",
    "--height",
    "h ht height total_height mean_height height_mean mean_h h_mean avg_height average_height lorey_height "
    "树高 树高h 全高 平均高 平均树高 林分平均高",
    "length",
)
_HEIGHT = re.compile(
    r"height|hgt|chm(?![a-z])|^chm|^(top|mean|dom|lorey|canopy|tree)?ht?(dom|mean|max|top)?\d*$|高"
)


def is_height(header: str) -> bool:
    """Whether the name of a column or a band says that it holds heights of any kind.

    >>> [is_height(name) for name in ("Hdom (m)", "chm_2020", "平均高", "dbh")]
    [True, True, True, False]
    """
    return _HEIGHT.search(units.split_header(header).name) is not None


def has_words(text: str, pattern: str) -> bool:
    """Whether a pattern is found in the words of a header or a cell. Spaces separate them; Chinese stays joined.

    >>> has_words("isDead_2021", "is dead"), has_words("是否枯死", "枯死")
    (True, True)
    """
    words = re.sub(r"(?<=[^\x00-\x7f]) (?=[^\x00-\x7f])", "", " ".join(units.words(text)))
    return re.search(pattern, words) is not None
