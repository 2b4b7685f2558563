"""The flags, and their help."""

import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

import forestmass
from forestmass.cli.commands import COMMANDS, options_class
from forestmass.cli.main import make_app
from forestmass.errors import InputError
from forestmass.options.config import load_options
from forestmass.options.marks import ColumnOf, Mark, SheetOf, flag, options_of


def invoke(line):
    words = shlex.split(line)
    return CliRunner().invoke(make_app(words[0]), words, catch_exceptions=False)


@pytest.fixture
def keywords(monkeypatch):
    """What a command line passes to its function."""
    given = {}
    for name, _ in COMMANDS.values():
        monkeypatch.setitem(vars(forestmass), name, lambda **values: given.update(values) or [])

    def parse(line):
        given.clear()
        done = invoke(line)
        assert done.exit_code == 0, done.output
        return {key: list(value) if isinstance(value, tuple) else value for key, value in given.items()}

    return parse


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_each_flag_once_and_its_example_is_valid(command, keywords, tmp_path, monkeypatch):
    text, known = invoke(f"{command} --help").output, options_of(options_class(command))
    flags = [flag(name) for name, option in known.items() if Mark.PYTHON_ONLY not in option.marks]
    assert sorted(re.findall(r"(?m)^  (--[\w-]+)", text)) == sorted(flags)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "forestmass.toml").write_text("out = 'out'", "utf-8")
    load_options(options_class(command), keywords(re.search(r"Example:\n  forestmass (.*)", text)[1]))


def test_the_help_of_run_starts_with_the_ten_usual_flags_and_a_config():
    sections = re.split(r"(?m)^(\w[\w ]+):\n", invoke("run --help").output)[1:]
    flags = {
        name: re.findall(r"(?m)^  --([\w-]+)", text)
        for name, text in zip(sections[::2], sections[1::2], strict=True)
    }
    assert list(flags)[:2] == ["Example", "Most used"]
    assert (
        " ".join(flags["Most used"])
        == "config imagery dates dem plots plot-size design region mask zones out"
    )
    assert "mask-values" in flags["Forest mask"] and "dbh" in flags["Trees"]


@pytest.mark.parametrize("command", ["run", "plan", "assess", "change"])
def test_each_column_belongs_to_a_table_of_its_command(command):
    known = options_of(options_class(command))
    parents = {option.mark(ColumnOf) or option.mark(SheetOf) for option in known.values()} - {None}
    assert parents and all({Mark.TABLE, Mark.VECTOR} & set(known[name].marks) for name in parents)


@pytest.mark.parametrize(
    ("bare", "flagged"),
    [
        ("run c.toml", "run --config c.toml"),
        ("features c.toml --out f", "features --config c.toml --out f"),
        ("assess a.tif b.tif c.toml --out o", "assess --map a.tif --map b.tif --config c.toml --out o"),
        ("predict c.toml m --out o", "predict --model m --config c.toml --out o"),
        ("train t.csv --out o", "train --plots t.csv --out o"),
        ("timber predict s.csv --model m --out o", "timber predict m --stands s.csv --out o"),
        ("allometry fit t.xlsx --sheet 2 --out o", "allometry fit --trees t.xlsx --tree-sheet 2 --out o"),
        ("heights fit p.csv --crs 4543 --out o", "heights fit --points p.csv --points-crs 4543 --out o"),
        ("run --lon E --lat N", "run --easting E --northing N"),
    ],
)
def test_inputs_are_spelled_alike(keywords, bare, flagged):
    assert keywords(bare) == keywords(flagged) != {}


def test_only_the_flags_that_were_given_are_passed_on(keywords):
    assert keywords("run --dem-nodata -9999,0 --no-all-land") == {"dem_nodata": "-9999,0", "all_land": False}


def test_a_second_value_with_no_flag_is_refused(keywords):
    with pytest.raises(InputError, match=r"b\.tif: .*Repeat a flag"):
        keywords("run c.toml --dem a.tif b.tif")


def test_a_command_loads_no_options_of_the_other_programs():
    code = (
        "import sys, forestmass.cli.main as m; m.make_app('run')\n"
        "print([name for name in sys.modules if name.endswith('.options') or name == 'numpy'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"['forestmass.options']"
