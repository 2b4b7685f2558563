"""Field plots at two dates."""

from forestmass.field.visits.reading import Visits, read_visits

__all__ = ["Visits", "read_visits"]
