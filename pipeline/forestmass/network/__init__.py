"""The back-propagation network: arrays in, arrays out."""
