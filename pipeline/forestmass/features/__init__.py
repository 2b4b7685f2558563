"""Predictors: vegetation indices and terrain."""
