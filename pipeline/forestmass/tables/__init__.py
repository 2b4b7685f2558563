"""The one reader and writer of users' tables."""

from forestmass.tables.headers import Role
from forestmass.tables.table import Table, read_table
from forestmass.tables.writing import write_table

__all__ = ["Role", "Table", "read_table", "write_table"]
