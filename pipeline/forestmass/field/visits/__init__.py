"""Field plots at two dates."""

from forestmass.field.visits.reading import read_visits

__all__ = ["read_visits"]
