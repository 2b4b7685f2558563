"""Totals, intervals, zones and applicability."""
