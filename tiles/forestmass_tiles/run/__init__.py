"""One function over many tiles, on threads or on a cluster."""
