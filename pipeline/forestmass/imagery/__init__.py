"""Satellite scenes: finding and reading them, masking their cloud, and compositing them."""
