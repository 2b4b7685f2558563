"""The populations that are surveyed, by name."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import populations
from benchmarks.coverage.designs import Survey
from benchmarks.populations import Population

# From the folder of public data to a population at each of its dates.
MAKERS = {
    "synthetic": lambda data: [populations.synthetic()],
    "tally_lake": lambda data: [populations.tally_lake(data)],
    "foster": lambda data: [populations.foster(data)],
    "foster_masked": lambda data: [populations.foster_masked(data)],
    "tally_lake_zeros": lambda data: [populations.with_zeros(populations.tally_lake(data))],
    "foster_zeros": lambda data: [populations.with_zeros(populations.foster(data))],
    "savanna": lambda data: [populations.savanna(0.9, 0.3)],
    "savanna_hidden": lambda data: [populations.savanna(0.3, 0.95)],
    "felled_2": lambda data: populations.synthetic_dates(0.02),
    "felled_10": lambda data: populations.synthetic_dates(0.1),
    "felled_25": lambda data: populations.synthetic_dates(0.25),
    "unchanged": lambda data: populations.synthetic_dates(0, growth=0),
    "foster_dates": populations.foster_dates,
    "scbi": populations.scbi_dates,
    "fia": populations.fia_dates,
}


@dataclass(frozen=True)
class Forests:
    """Made from `data` when first asked for; or read from `kept`, where each is saved once it is made."""

    data: Path
    kept: Path | None = None

    @property
    def has_public_data(self):
        return self.data.is_dir() or bool(self.kept and any(self.kept.glob("foster*.npz")))

    def survey(self, name):
        return _survey(self, name)

    def dates(self, name):
        if self.kept and (files := sorted(self.kept.glob(f"{name}-?.npz"))):
            return [Population(**{key: value[()] for key, value in np.load(file).items()}) for file in files]
        made = MAKERS[name](self.data)
        for date, forest in enumerate(made if self.kept else ()):
            self.kept.mkdir(parents=True, exist_ok=True)
            fields = {key: value for key, value in vars(forest).items() if value is not None}
            np.savez_compressed(self.kept / f"{name}-{date}.npz", **fields)
        return made


@cache
def _survey(forests, name):
    return Survey(*forests.dates(name))
