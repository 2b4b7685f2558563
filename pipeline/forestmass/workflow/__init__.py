"""The stages of every mapping command: open, sample, fit, map, estimate and publish."""
