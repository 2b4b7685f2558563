import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from forestmass.errors import InputError
from forestmass.tables import read_table, write_table

TEXTS = ["007", "=1+2", "@a", "-22°47′", "'b", "思茅松", 'a,"b"', "+x"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_round_trip(tmp_path, suffix):
    values = np.array([-1.5, np.nan, 1 / 3, 1e-20, 0, 2, 1.234, 1e15])
    write_table(tmp_path / f"t{suffix}", {"=id": TEXTS, "value": values})
    table = read_table(tmp_path / f"t{suffix}")
    assert table.text("=id") == TEXTS
    assert_allclose(table.numbers("value"), values, rtol=1e-15)


@given(st.lists(st.floats(-900, 1e12), min_size=1, max_size=5))
def test_csv_keeps_every_digit(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "digits.csv"
    write_table(path, {"id": list(range(len(values))), "value": values})
    assert read_table(path).numbers("value").tolist() == values


def test_csv_text(tmp_path):
    write_table(tmp_path / "t.csv", {"名": ["=A1", "-3"], "v": np.array([-0.1, np.nan], np.float32)})
    assert (tmp_path / "t.csv").read_bytes() == "名,v\r\n'=A1,-0.1\r\n-3,\r\n".encode("utf-8-sig")


def test_xlsx_cell_types(tmp_path):
    write_table(
        tmp_path / "t.xlsx", {"a": ["=A1", "b"], "id": ["007", "8"], "v": ["1.5", "2"], "p": ["1.1", "1.10"]}
    )
    row = openpyxl.load_workbook(tmp_path / "t.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in row] == [
        ("=A1", "s"),
        ("007", "s"),
        (1.5, "n"),
        ("1.1", "s"),
    ]


def test_old_formats_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.csv or \.xlsx"):
        write_table(tmp_path / "t.xls", {"a": [1]})
