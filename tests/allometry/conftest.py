import csv

import pytest

from forestmass import plot_biomass


@pytest.fixture
def write(tmp_path):
    """Writes a CSV whose lines are separated by spaces."""

    def write(name, lines):
        (tmp_path / name).write_text(lines.replace(" ", "\n") + "\n", "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def plots(tmp_path, write):
    """Runs `allometry plots` on some lines. By default a tree weighs 0.05·D²·√H: 80 kg at 20 cm and 16 m."""

    def plots(lines, roster=None, **options):
        options = {"equation": "m=0.05,n=2,r=0.5", "plot_size": "20x30", **options}
        roster = write("roster.csv", roster) if roster else None
        return plot_biomass(write("trees.csv", lines), plots=roster, out=tmp_path / "out.csv", **options)

    return plots


@pytest.fixture
def read_rows():
    return lambda path: list(csv.DictReader(path.read_text("utf-8").splitlines()))
