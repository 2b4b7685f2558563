"""Outturn rates of timber assortments."""
