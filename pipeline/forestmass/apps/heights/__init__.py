"""Normal heights from GNSS: the height anomaly, fitted to levelled control points."""
