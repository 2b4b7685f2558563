"""Small tables in and out, for the tests of `timber` and `heights`."""

from forestmass.tables import read_table, write_table


def numbers(path):
    table = read_table(path)
    return {header: table.numbers(header) for header in table.headers if table.is_numeric(header)}


def saved(folder, columns, name="table.csv"):
    write_table(folder / name, columns)
    return folder / name
