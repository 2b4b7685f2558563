"""Timber outturn: the share of a stand's volume that each assortment (class of log) takes."""
