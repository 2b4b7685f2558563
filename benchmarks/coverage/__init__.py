"""How often the intervals hold the truth, over repeated surveys of known forests."""
