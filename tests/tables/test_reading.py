"""Files as people save them give the values of the clean file, or a message that names the cause."""

import csv
import datetime
import io
import zipfile

import geopandas
import numpy as np
import openpyxl
import pytest
import shapely
import xlwt
from numpy.testing import assert_allclose, assert_array_equal

from forestmass.errors import InputError
from forestmass.notices import collecting
from forestmass.tables import Role, files, read_table
from forestmass.tables.sources import reading_as

DBH = Role("diameter", "--dbh", ("dbh", "胸径"), "length")
CLEAN = "plot,dbh,height\n001,12.5,9\n002,20.25,14\n010,31,18\n"
CHINESE = CLEAN.replace("plot,dbh,height", "样地号,胸径,树高")


@pytest.fixture
def read(tmp_path):
    def read(content, name="trees.csv", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def assert_clean(table):
    assert len(table.headers) == 3
    assert table.text(table.headers[0]) == ["001", "002", "010"]
    assert_allclose(table.quantity(table.find(DBH), "cm"), [12.5, 20.25, 31])


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "title": "Trees, all of them\nYear:,2020\n\n" + CLEAN,
    "wordy title": "Trees,north,south,east,west,all\n" + CLEAN,
    "padded title": "样木调查表,,\n调查人：甲,,日期：2020\n" + CHINESE,
    "empty rows and columns": "\n,,,,\n" + "".join(f",{row},,\n,,,,\n" for row in CLEAN.splitlines()),
    "case and spaces": CLEAN.replace("dbh", "  DBH "),
    "full width": CLEAN.replace("dbh", "ＤＢＨ（ｃｍ）").replace("12.5", "１２．５"),
    "full-width commas": CHINESE.replace(",", "，"),
    "units row": CLEAN.replace("height\n", "height\n,mm,m\n")
    .replace("12.5", "125")
    .replace("20.25", "202.5")
    .replace("31", "310"),
    "total": CHINESE + "合 计,63.75,41\n",
    "subtotal and mean": CLEAN.replace("010", "Subtotal,32.75,23\n010") + "Mean,21.25,13.7\n",
    "notes": CHINESE + "\n注：胸径在1.3米处测量,,\nChecked by the crew\n",
    "repeated header": CLEAN.replace("010", "plot,dbh,height\n010"),
    "title as wide as the table": "Crew,north,spring\n\n" + CLEAN,
    "rules": CLEAN.replace("height\n", "height\n,-,-\n") + "-----\n",
    "short row": CLEAN.replace(",14\n", "\n"),
    "ids as formulas": CLEAN.replace("001", '"=""001"""'),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms(read, form):
    assert_clean(read(SAVED[form]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("delimiter", ",\t")
def test_encodings(read, encoding, delimiter):
    table = read(CHINESE.replace(",", delimiter), encoding=encoding)
    assert table.headers == ["样地号", "胸径", "树高"]
    assert_clean(table)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["Duë Rätö-Façfénö", "Épicéa", "100.5°E", "Сосна", "松"])
def test_unicode_is_never_taken_for_another_encoding(read, name, encoding):
    table = read('"#",name\n' + f"1,{name}\n" * 40, encoding=encoding)
    assert table.headers == ["#", "name"] and set(table.text("name")) == {name}


@pytest.mark.parametrize(
    "text",
    [
        "```csv\nplot\nA\nB\n```\n",
        "sep=,\nplot\nA\nB\n",
        "```\nplot,stratum\nA,north\nB,south\n```\n",
        "plot,area\n-,ha\nA,0.06\nB,0.06\n```\n",
        "plot,age\n-,years\nA,30\nB,41\n",
        "plot,stratum\n-,-\nA,north\n---,---\nB,south\n",
    ],
)
def test_fences_rules_and_units_are_no_plots_in_a_narrow_roster(read, text):
    assert read(text).text("plot") == ["A", "B"]


def test_a_first_plot_without_values_is_no_row_of_units(read):
    assert read("area,plot\n-,A\n0.06,B\n0.06,C\n").text("plot") == ["A", "B", "C"]


@pytest.mark.parametrize(
    "names", [["Hêtre", "Chêne", "Mélèze"], ["Müller"], ["Björk", "Ängen"], ["Grünwald"] * 45]
)
def test_western_text_that_is_valid_gbk_too(read, names):
    content = ("name,dbh\n" + "".join(f"{name},20\n" for name in names)).encode("cp1252")
    assert content.decode("gbk") != content.decode("cp1252")
    with collecting() as notices:
        assert read(content).text("name") == names
    assert [(notice.kind, notice.values["encoding"]) for notice in notices] == [
        ("assumption", "Windows-1252")
    ]


@pytest.mark.parametrize("saved", ["cp1251", "utf-8", "utf-8-sig", "utf-16"])
def test_a_stated_encoding_holds_for_files_that_are_not_unicode(read, saved):
    with reading_as("cp1251"), collecting() as notices:
        assert read("name,dbh\nСосна,20\n", encoding=saved).text("name") == ["Сосна"]
    assert not notices


def test_a_wrong_encoding_is_named(read):
    with (
        pytest.raises(InputError, match=r"its text is not in utf-8. Correct --encoding"),
        reading_as("utf-8"),
    ):
        read(CHINESE, encoding="gbk")
    for name in ("chinese-excel", "zlib"):
        with pytest.raises(InputError, match=f"'{name}' is not a known encoding"), reading_as(name):
            read(CLEAN)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
@pytest.mark.parametrize("page", ["OEM", "System", "ANSI 936", "65001", ""])
def test_a_code_page_that_gdal_does_not_know(tmp_path, encoding, page):
    layer = geopandas.GeoDataFrame({"名称": ["思茅区"]}, geometry=[shapely.Point(0, 0)], crs=4326)
    layer.to_file(tmp_path / "z.shp", encoding=encoding)
    (tmp_path / "z.cpg").write_text(page)
    assert read_table(tmp_path / "z.shp").columns() == {"名称": ["思茅区"]}


def test_errors_in_workbooks_are_named(read):
    book, content = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("a")
    for r, row in enumerate([["id", "v"], [1, 2], [3]]):
        for c, cell in enumerate(row):
            sheet.write(r, c, cell)
    sheet.row(2).set_cell_error(1, "#DIV/0!")
    book.save(content)
    newer = workbook(a=[["id", "v", "w"], ["#REF!", 2, "#N/A"], [3, "#DIV/0!", 5]])
    for table in (read(content.getvalue(), "t.xls"), read(newer, "t.xlsx")):
        with pytest.raises(InputError, match="row 3, column 'v': '#DIV/0!' is a spreadsheet's error"):
            table.numbers("v")
    with pytest.raises(InputError, match="row 2, column 'id': '#REF!'"):
        table.labels("id")
    assert_array_equal(table.numbers("w"), [np.nan, 5])


def test_xlsx_with_title_notes_sheet_and_merged_header(read):
    rows = [["调查表"], [], ["样地号", "测树因子", None], [None, "胸径", "树高"]]
    rows += [["001", 12.5, 9], ["002", 20.25, 14], ["010", 31, 18], ["合计", 63.75]]
    table = read(workbook(说明=[["About this file"]], 数据=rows), "样地 表.xlsx")
    assert_clean(table)
    assert table.row_number(0) == 5


def test_xls(read):
    book, content = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("a")
    for r, row in enumerate(csv.reader(CHINESE.splitlines())):
        for c, cell in enumerate(row):
            sheet.write(r, c, float(cell) if r and c else cell)
    book.save(content)
    assert_clean(read(content.getvalue(), "trees.xls"))


def test_excel_ids_and_dates(read):
    rows = [["id", "date"], [7, datetime.datetime(2020, 5, 1)], [306588755489998, None]]
    assert read(workbook(a=rows), "t.xlsx").columns() == {
        "id": ["7", "306588755489998"],
        "date": ["2020-05-01", ""],
    }


def test_several_sheets(read):
    content = workbook(old=[["a", "b"], [1, 2], [3, 4]], new=[["a", "b"], [5, 6], [7, 8]])
    with pytest.raises(InputError, match=r"old, new.*--sheet"):
        read(content, "t.xlsx")
    assert read(content, "t.xlsx", sheet="NEW").text("a") == ["5", "7"]
    with pytest.raises(InputError, match="one of: old, new"):
        read(content, "t.xlsx", sheet="newer")


@pytest.mark.parametrize("blank", ["", "NA", "n/a", "#N/A", "NaN", "null", "-", "—", "/", "无", " "])
def test_missing_values(read, blank):
    assert_array_equal(read(f"a,b\n1,{blank}\n2,3\n").numbers("b"), [np.nan, 3])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "12.5"], [1234, 12.5]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1 234,5", "1'234,5"], [1234.5, 1234.5]),
        (["1.234", "2"], [1.234, 2]),
        (["0,123", "−4"], [0.123, -4]),
        (["1,5E+03", "+2"], [1500, 2]),
        (["35%", "2.5 %"], [0.35, 0.025]),
    ],
)
def test_number_forms(read, cells, expected):
    assert_allclose(read("a;b\n" + "".join(f"1;{cell}\n" for cell in cells)).numbers("b"), expected)


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b\n1,5;1,234\n").numbers("b") == [1.234]
    assert read("a;b\n1.5;1,234\n").numbers("b") == [1234]
    assert read("a;b\n1,5;1,234\n").columns() == {"a": ["1.5"], "b": ["1.234"]}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("dead", "is not a number"),
        ("<5", "is not a number"),
        ("1_0", "is not a number"),
        ("1.2.3", "is not a number"),
        ("#DIV/0!", "is a spreadsheet's error"),
        ("#WERT!", "is a spreadsheet's error"),
        ("-9999", "looks like a code for a missing value"),
        ("inf", "looks like a code"),
        ("1,234", "could have a decimal mark or a thousands separator"),
    ],
)
def test_bad_cells_name_their_row(read, cell, message):
    with pytest.raises(InputError, match=f"trees.csv: row 5, column 'b': '{cell}' {message}"):
        read(f"Title\na;b\n\n1;2\n2;{cell}\n").numbers("b")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "empty"),
        ("\n,,\n", "t.csv", "empty"),
        ("a,b\n", "t.csv", "no rows below the header"),
        ("1,2\n3,4\n", "t.csv", "no header"),
        ("A1,2,3\nA2,4,5\nChecked, by us, today\n", "t.csv", "no header"),
        ("a,b\n1,2\n3,4,5\n", "t.csv", "row 3 has 3 cells and the header has 2"),
        ('a,b\n1,2\n"3,4\n5,6\n', "t.csv", "row 3: a quotation mark"),
        (bytes(range(256)), "t.csv", "not text"),
        (workbook(a=[["a"], [1]])[:900], "t.xlsx", "cannot be read as a workbook"),
    ],
    ids=range(9),
)
def test_bad_files(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "none.csv")


def test_row_limit(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="3 rows, over the limit of 2"):
        read(CLEAN)


def test_unpacked_limit(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1_000_000)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 3_000_000)
    with pytest.raises(InputError, match="unpacks to 3 MB, over the limit of 1 MB"):
        read(content.getvalue(), "t.xlsx")


def test_stray_cell_in_the_far_corner(read):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1048576"] = "a", "b"
    book.save(content)
    with pytest.raises(InputError, match=r"cells.*over the limit"):
        read(content.getvalue(), "t.xlsx")


def test_headerless_survey_file(read):
    table = read("  671  29.10\t41.07\n   46  28.99\t41.17\n", "p.txt", columns=["id", "lon", "lat"])
    assert table.columns() == {"id": ["671", "46"], "lon": ["29.10", "28.99"], "lat": ["41.07", "41.17"]}
    with pytest.raises(InputError, match="3 columns, and 2 are named"):
        read("1 2 3\n4 5 6\n", columns=["a", "b"])


def test_row_names_of_r(read):
    assert read('"a" "b"\n"1" 5 6\n"2" 7 8\n').text("a") == ["5", "7"]


def test_years_as_headers(read):
    assert read("Biomass\nplot,2019,2020\nA,1,2\nB,3,4\n").text("2020") == ["2", "4"]


def test_a_class_called_average_is_no_total(read):
    assert len(read("id,site,v\n1,good,2\n2,average,3\n")) == 2


def test_a_last_row_without_values_is_no_note(read):
    assert read("id,a,b\nP1,1,2\nP2,,\n").text("id") == ["P1", "P2"]


def test_finding_columns(read):
    table = read("DBH (cm),胸径,Height_m,h,h\n1,2,3,4,5\n")
    assert table.column("height") == table.column(" HEIGHT M") == "Height_m"
    assert table.find(DBH, "dbh") == "DBH (cm)"
    assert table.find(Role("age", "--age", ()), required=False) is None
    for call, message in [
        (lambda: table.find(DBH), "could each be the diameter. Choose one with --dbh"),
        (lambda: table.find(Role("age", "--age", ())), "Set --age to one of 'DBH"),
        (lambda: table.column("Hieght_m"), "Did you mean 'Height_m'"),
        (lambda: table.column("h"), "any of the columns 'h', 'h #2'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_real_files(real_data):
    harvest = read_table(real_data / "harvest-chave2014" / "Allometry-database-2012m_data.csv")
    assert len(harvest) == 5228
    assert harvest.quantity("Trunk.diameter..cm.", "mm")[0] == pytest.approx(52.33400174)
    survey = read_table(real_data / "gnss-auvergne" / "gnss.dat", columns=["lat", "lon", "anomaly"])
    assert (len(survey), survey.numbers("anomaly")[0]) == (75, 49.296)
