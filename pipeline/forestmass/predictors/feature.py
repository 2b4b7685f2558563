"""What a predictor is, and its label in tables, models and `--features`."""

from typing import NamedTuple


class Feature(NamedTuple):
    """A band, index, terrain variable or layer. The other fields are empty where they do not apply.

    >>> nir = Feature("nir", season="dry", date="before")
    >>> nir.label, nir.undated.label, Feature.parse("soil=3").class_code
    ('before_dry_nir', 'dry_nir', '3')
    """

    name: str
    season: str = ""
    date: str = ""
    class_code: str = ""  # for a layer of classes: the feature is 1 in this class, and 0 elsewhere

    @classmethod
    def parse(cls, label: str) -> "Feature":
        """A label, with its class split off. A season stays in the name, as a layer's name may look like one."""
        name, _, class_code = label.partition("=")
        return cls(name, class_code=class_code)

    @property
    def label(self) -> str:
        """DATE_SEASON_NAME=CLASS."""
        name = "_".join(filter(None, (self.date, self.season, self.name)))
        return f"{name}={self.class_code}" if self.class_code else name

    @property
    def undated(self) -> "Feature":
        """The feature as a model knows it: one model serves all dates."""
        return self._replace(date="")
