"""Training, the stored model, its calibration and its area of applicability."""
