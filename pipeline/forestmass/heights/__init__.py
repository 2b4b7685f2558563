"""Normal heights from GNSS."""
