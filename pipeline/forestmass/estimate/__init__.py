"""Totals and their intervals, from a map's sums and a sample of plots."""
