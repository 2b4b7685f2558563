"""The stack of named features: bands, indices, terrain and layers."""
